"""jsim: a batch service that any CIM/WBEM client can watch and control."""

__version__ = "0.1.0"
