"""What both ends of WS-JDML must know: the namespaces, and how to write the service's elements."""

from jsim_provider.wire.xml_text import escape

SERVICE = "urn:jsim:ws-jdml:1"
SOAP = "http://schemas.xmlsoap.org/soap/envelope/"
XOP = "http://www.w3.org/2004/08/xop/include"
WSS = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-"
WSSE = f"{WSS}wssecurity-secext-1.0.xsd"
WSU = f"{WSS}wssecurity-utility-1.0.xsd"
CONTENT_TYPE = "text/xml; charset=utf-8"


def fields(**values: str | int | bool | None) -> str:
    """An element for each value that is not None."""
    elements = []
    for name, value in values.items():
        if isinstance(value, str):
            elements.append(f"<{name}>{escape(value)}</{name}>")
        elif value is not None:
            elements.append(f"<{name}>{str(value).lower()}</{name}>")
    return "".join(elements)


def ours(name: str, content: str) -> str:
    """An element in the service's namespace, which its content inherits. `content` is XML already."""
    return f'<{name} xmlns="{SERVICE}">{content}</{name}>'
