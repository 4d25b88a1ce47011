"""JSDL and JDML in, one JobSpec out, and JSDL again."""
