"""JSDL 1.0, its OGF extensions and those of XtreemOS."""
