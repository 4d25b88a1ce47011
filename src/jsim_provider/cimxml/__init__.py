"""CIM-XML (DSP0200, DSP0201): the wire format, for the server and the client."""
