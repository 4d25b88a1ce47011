"""What a client and a server must both know to talk: CIM values and status codes, their XML, and terminal frames."""
