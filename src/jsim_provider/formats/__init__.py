"""Small notations that every part reads and writes: units, XML, the names of variables."""
