"""WS-JDML requests, as bytes."""

from jsim_provider.soap.writing import SOAP, WSSE, WSU


def jdml(program, *arguments):
    listed = "".join(f"<StringValue>{argument}</StringValue>" for argument in arguments)
    return (
        '<SectionEquation xmlns="urn:jsim:jdml:1" attribute="JDML"><SectionEquation attribute="Job">'
        f'<StringEquation attribute="Executable"><StringValue>{program}</StringValue></StringEquation>'
        f'<StringListEquation attribute="Arguments"><StringListValue>{listed}</StringListValue></StringListEquation>'
        "</SectionEquation></SectionEquation>"
    )


def envelope(security, body):
    header = f'<s:Header><w:Security xmlns:w="{WSSE}" xmlns:u="{WSU}">{security}</w:Security></s:Header>'
    return f'<s:Envelope xmlns:s="{SOAP}">{header}<s:Body>{body}</s:Body></s:Envelope>'.encode()


def head(length, content_type="text/xml"):
    headers = f"Host: localhost\r\nContent-Type: {content_type}\r\nContent-Length: {length}"
    return f"POST /ws-jdml HTTP/1.1\r\n{headers}\r\n\r\n".encode()


def post(message):
    return head(len(message)) + message


def with_token(server, body):
    login = f"<w:Username>{server.address.user}</w:Username><w:Password>{server.address.password}</w:Password>"
    return envelope(f"<w:UsernameToken>{login}</w:UsernameToken>", body)
