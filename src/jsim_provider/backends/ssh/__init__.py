"""Jobs on other hosts, over SSH."""
