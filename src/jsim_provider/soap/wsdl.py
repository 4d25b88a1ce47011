"""The WSDL: one document, made from the schema and the list of operations."""

from importlib import resources
from itertools import chain

from jsim_provider.soap.writing import SERVICE
from jsim_provider.wire.xml_text import attribute

SCHEMA = (resources.files("jsim_provider.soap") / "ws-jdml.xsd").read_text("utf-8")
PORTS = {
    "JobSubmission": ("submitJob", "getJobTerms", "requestGridProxy", "putGridProxy", "deleteGridProxy"),
    "JobMonitoring": (
        *("getJobStatus", "cancelJob", "suspendJob", "resumeJob", "listOutput", "getOutput", "transferOutput"),
        *("describeQueues", "subscribe", "unsubscribe", "listSubscriptions"),
    ),
}
_NOTIFICATION = "jobStateChanged"
_PORT_TYPES = PORTS | {"JobStateSink": (_NOTIFICATION,)}  # subscribers implement the last
_FAULTS = ("UnrecognisedJobTerm", "InvalidJobTerm", "RequestFailed")
_ABOUT = (
    "A reconstruction by the jsim project of WS-JDML, from the paper 'A Standards Based Approach to Job Submission "
    "Through Web Services' by Lee, McGough, Newhouse and Darlington. No WSDL by its authors is known to survive. "
    "Every request needs a WS-Security header: a UsernameToken, or an X.509 signature over the Body and a Timestamp."
)


def _messages(operation: str) -> list[tuple[str, str]]:
    """The kind and the element of each."""
    if operation == _NOTIFICATION:
        return [("input", operation)]
    faults: tuple[str, ...] = ("RequestFailed",)
    if operation == "submitJob":
        faults = _FAULTS
    return [("input", operation), ("output", f"{operation}Response"), *(("fault", name) for name in faults)]


def _message(element: str) -> str:
    part = "parameters"
    if element in _FAULTS:
        part = "fault"
    return f'<wsdl:message name="{element}"><wsdl:part name="{part}" element="tns:{element}"/></wsdl:message>'


def _port_type(name: str) -> list[str]:
    lines = [f'<wsdl:portType name="{name}PortType">']
    for operation in _PORT_TYPES[name]:
        lines.append(f'  <wsdl:operation name="{operation}">')
        lines += [f'    <wsdl:{kind} name="{each}" message="tns:{each}"/>' for kind, each in _messages(operation)]
        lines.append("  </wsdl:operation>")
    return [*lines, "</wsdl:portType>"]


def _binding(name: str) -> list[str]:
    lines = [
        f'<wsdl:binding name="{name}Binding" type="tns:{name}PortType">',
        '  <soap:binding style="document" transport="http://schemas.xmlsoap.org/soap/http"/>',
    ]
    for operation in _PORT_TYPES[name]:
        lines.append(f'  <wsdl:operation name="{operation}"><soap:operation soapAction="{SERVICE}:{operation}"/>')
        for kind, each in _messages(operation):
            literal = '<soap:body use="literal"/>'
            if kind == "fault":
                literal = f'<soap:fault name="{each}" use="literal"/>'
            lines.append(f'    <wsdl:{kind} name="{each}">{literal}</wsdl:{kind}>')
        lines.append("  </wsdl:operation>")
    return [*lines, "</wsdl:binding>"]


def wsdl(url: str) -> bytes:
    """The whole document, with its schema inside it, for a service at this URL."""
    elements = []
    for operations in _PORT_TYPES.values():
        for operation in operations:
            elements += [element for _, element in _messages(operation)]
    address = f'<soap:address location="{attribute(url)}"/>'
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        f'<wsdl:definitions name="WSJDML" targetNamespace="{SERVICE}" xmlns:tns="{SERVICE}"',
        '    xmlns:wsdl="http://schemas.xmlsoap.org/wsdl/" xmlns:soap="http://schemas.xmlsoap.org/wsdl/soap/">',
        f"<wsdl:documentation>{_ABOUT}</wsdl:documentation>",
        f"<wsdl:types>\n{SCHEMA}</wsdl:types>",
        *map(_message, dict.fromkeys(elements)),
        *chain.from_iterable(map(_port_type, _PORT_TYPES)),
        *chain.from_iterable(map(_binding, _PORT_TYPES)),
        '<wsdl:service name="WSJDML">',
        *(f'  <wsdl:port name="{name}" binding="tns:{name}Binding">{address}</wsdl:port>' for name in PORTS),
        "</wsdl:service>",
        "</wsdl:definitions>\n",
    ]
    return "\n".join(lines).encode()
