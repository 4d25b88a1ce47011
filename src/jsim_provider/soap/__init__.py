"""WS-JDML: submitting and monitoring jobs over SOAP 1.1."""
