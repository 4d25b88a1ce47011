"""Jobs as processes on this host: the server's side of the runners."""
