"""JDML, as reconstructed from its paper."""
