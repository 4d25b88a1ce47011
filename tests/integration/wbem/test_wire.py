"""The protocol, byte by byte."""

import re
import time
from contextlib import suppress

import pytest

from support.wire import ask, class_name, connect, extrinsic, intrinsic, read_answer, value

QUEUES = class_name("CIM_BatchQueue")
GOOD = intrinsic("EnumerateInstanceNames", ClassName=QUEUES)
MAPPING = "http://www.dmtf.org/cim/mapping/http/v1.0"
M_POST = GOOD._replace(
    method="M-POST",
    headers={"Man": f"{MAPPING} ; ns=48", **{f"48-{name}": text for name, text in GOOD.headers.items()}},
)
SUBMIT = extrinsic("SubmitJob", "JSIM_BatchService", Executable=value("true"), Hold=value("true"))
SIMPLE = re.search("<SIMPLEREQ>.*</SIMPLEREQ>", GOOD.body)[0]


def account(name, key='<KEYBINDING NAME="Name"><KEYVALUE>{}</KEYVALUE></KEYBINDING>'):
    return f'<INSTANCENAME CLASSNAME="JSIM_Account">{key.format(name)}</INSTANCENAME>'


def query(language, text):
    return intrinsic("ExecQuery", QueryLanguage=value(language), Query=value(text))


def opening(**parameters):
    return intrinsic("OpenEnumerateInstances", ClassName=QUEUES, **parameters)


HTTP_ERRORS = {
    "cut short": (GOOD.edited("</CIM>", ""), 400, "request-not-well-formed"),
    "empty": (GOOD._replace(body=""), 400, "request-not-well-formed"),
    "a control character": (GOOD.edited("0042", "&#1;"), 400, "request-not-well-formed"),
    "nested too deep": (intrinsic("GetClass", ClassName="<a>" * 999 + "</a>" * 999), 400, "request-not-well-formed"),
    "other XML": (GOOD._replace(body="<html/>"), 400, "request-not-valid"),
    "no message ID": (GOOD.edited(' ID="0042"', ""), 400, "request-not-valid"),
    "no call": (GOOD.edited(SIMPLE, "<SIMPLEREQ/>"), 400, "request-not-valid"),
    "an unknown element": (intrinsic("GetClass", ClassName="<THING/>"), 400, "request-not-valid"),
    "a bare DOCTYPE": (GOOD.edited("<CIM ", "<!DOCTYPE CIM><CIM "), 400, "request-not-valid"),
    "a DOCTYPE with a DTD": (GOOD.edited("<CIM ", '<!DOCTYPE CIM SYSTEM "c.dtd"><CIM '), 400, "request-not-valid"),
    "an entity": (GOOD.edited("<CIM ", '<!DOCTYPE CIM [<!ENTITY a "b">]><CIM '), 400, "request-not-valid"),
    "wrong CIMMethod": (GOOD.with_headers(CIMMethod="GetClass"), 400, "header-mismatch"),
    "no CIMMethod": (GOOD.with_headers(CIMMethod=None), 400, "header-mismatch"),
    "wrong CIMObject": (GOOD.with_headers(CIMObject="interop"), 400, "header-mismatch"),
    "no CIMObject": (GOOD.with_headers(CIMObject=None), 400, "header-mismatch"),
    "wrong class in CIMObject": (SUBMIT.with_headers(CIMObject="root/cimv2:CIM_Job"), 400, "header-mismatch"),
    "wrong CIMOperation": (GOOD.with_headers(CIMOperation="MethodResponse"), 400, "unsupported-operation"),
    "no CIMOperation": (GOOD.with_headers(CIMOperation=None), 400, "unsupported-operation"),
    "CIM 3": (GOOD.edited('CIMVERSION="2.0"', 'CIMVERSION="3.0"'), 501, "unsupported-cim-version"),
    "DTD 3": (GOOD.edited('DTDVERSION="2.0"', 'DTDVERSION="3.0"'), 501, "unsupported-dtd-version"),
    "protocol 2": (GOOD.with_headers(CIMProtocolVersion="2.0"), 501, "unsupported-protocol-version"),
    "MULTIREQ": (GOOD.edited(SIMPLE, f"<MULTIREQ>{SIMPLE * 2}</MULTIREQ>"), 501, "multiple-requests-unsupported"),
    "no login": (GOOD.with_headers(Authorization=None), 401, None),
    "a login that is not Base64": (GOOD.with_headers(Authorization="Basic é"), 401, None),
    "OPTIONS without a login": (GOOD._replace(method="OPTIONS").with_headers(Authorization=None), 401, None),
    "from a web page": (GOOD.with_headers(Origin="http://localhost"), 403, None),
    "GET": (GOOD._replace(method="GET"), 405, None),
    "another path": (GOOD._replace(path="/elsewhere"), 404, None),
    "an unknown extension": (M_POST.with_headers(Man="urn:other ; ns=48"), 510, None),
    "a body announced too long": (GOOD.with_headers(Content_Length=2**24 + 1), 413, None),
}

CIM_STATUSES = {
    "unknown namespace": (GOOD.edited('"cimv2"', '"nope"').with_headers(CIMObject="root/nope"), 3),
    "unknown class": (GOOD.edited("CIM_BatchQueue", "CIM_Nope"), 5),
    "method of an unknown class": (extrinsic("Go", "CIM_Nope"), 5),
    "unknown instance": (intrinsic("GetInstance", InstanceName=account("nobody")), 6),
    "unknown instance by its lone key": (
        intrinsic("GetInstance", InstanceName=account("nobody", "<KEYVALUE>{}</KEYVALUE>")),
        6,
    ),
    "GetClass of an unknown class": (intrinsic("GetClass", ClassName=class_name("CIM_Nope")), 6),
    "unknown qualifier": (intrinsic("GetQualifier", QualifierName=value("Nope")), 6),
    "missing parameter": (intrinsic("GetInstance"), 4),
    "NULL for a needed parameter": (intrinsic("GetClass", ClassName=""), 4),
    "duplicate parameter": (intrinsic("GetClass", ClassName=QUEUES, classname=QUEUES), 4),
    "ill-typed parameter": (intrinsic("GetClass", ClassName=QUEUES, LocalOnly=value("perhaps")), 4),
    "a value for a path": (intrinsic("GetInstance", InstanceName=value("x")), 4),
    "a class for an instance": (intrinsic("GetInstance", InstanceName=QUEUES), 4),
    "unknown source class": (intrinsic("Associators", ObjectName=class_name("CIM_Nope")), 4),
    "unknown association": (intrinsic("Associators", ObjectName=QUEUES, AssocClass=class_name("CIM_Nope")), 4),
    "unknown method parameter": (SUBMIT.edited('"Hold"', '"Nope"'), 4),
    "a filter without its language": (opening(FilterQuery=value("Name = 'x'")), 4),
    "negative MaxObjectCount": (opening(MaxObjectCount=value(-1)), 4),
    "unknown operation": (intrinsic("Frobnicate"), 7),
    "unknown parameter": (intrinsic("GetClass", ClassName=QUEUES, Nope=value(1)), 7),
    "CreateClass": (intrinsic("CreateClass", NewClass='<CLASS NAME="CIM_Job"/>'), 11),
    "ModifyClass": (intrinsic("ModifyClass", ModifiedClass='<CLASS NAME="CIM_Job"/>'), 7),
    "DeleteClass": (intrinsic("DeleteClass", ClassName=QUEUES), 7),
    "SetQualifier": (
        intrinsic("SetQualifier", QualifierDeclaration='<QUALIFIER.DECLARATION NAME="Q" TYPE="text"/>'),
        4,
    ),
    "DeleteQualifier": (intrinsic("DeleteQualifier", QualifierName=value("Key")), 7),
    "unknown query language": (query("SQL", "SELECT * FROM CIM_BatchJob"), 14),
    "unknown filter language": (opening(FilterQueryLanguage=value("SQL"), FilterQuery=value("Name = 'x'")), 14),
    "bad query": (query("WQL", "SELECT FROM"), 15),
    "query of an unknown class": (query("WQL", "SELECT * FROM CIM_Nope"), 15),
    "query of an unknown property": (query("WQL", "SELECT * FROM CIM_BatchJob WHERE Nope = 1"), 15),
    "bad filter": (opening(FilterQueryLanguage=value("DMTF:FQL"), FilterQuery=value("Name = 1")), 15),
    "method not offered": (extrinsic("StartService", "CIM_ObjectManager"), 16),
    "unknown method": (extrinsic("Nope", "JSIM_BatchService"), 17),
    "unknown context": (intrinsic("CloseEnumeration", EnumerationContext=value("nope")), 21),
    "no timeout": (opening(OperationTimeout=value(0)), 22),
    "too long a timeout": (opening(OperationTimeout=value(3601)), 22),
    "ContinueOnError": (opening(ContinueOnError=value("TRUE")), 26),
}

SERVED = {
    "CIMObject unescaped, and gzip accepted": GOOD.with_headers(Accept_Encoding="gzip"),
    "CIMObject escaped": GOOD.with_headers(CIMObject="root%2Fcimv2"),
    "a zero-padded length": GOOD.with_headers(Content_Length=f"{len(GOOD.body):010}"),
    "trailers accepted": GOOD.with_headers(TE="chunked, trailers"),
    "an empty parameter for NULL": intrinsic("EnumerateInstances", ClassName=QUEUES, PropertyList="", LocalOnly=""),
    "a padded boolean": intrinsic("EnumerateInstances", ClassName=QUEUES, LocalOnly=value(" FALSE ")),
    "names in any case": intrinsic("enumerateINSTANCES", classNAME=class_name("cim_batchqueue")).edited("root", "ROOT"),
    "indented with CRLF": GOOD.edited("><", ">\r\n  <"),
    "a correlator": GOOD.edited(
        "<SIMPLEREQ>", f'<SIMPLEREQ><CORRELATOR NAME="a" TYPE="string">{value(1)}</CORRELATOR>'
    ),
    "a long head": GOOD.with_headers(X_Padding="x" * 60_000),
}


def is_the_queue_list(answer):
    return answer.xml.xpath("//KEYBINDING[@NAME='Name']/KEYVALUE/text()") == ["default"]


@pytest.mark.parametrize(("raw", "status", "cim_error"), HTTP_ERRORS.values(), ids=HTTP_ERRORS)
def test_http_errors(shared_server, raw, status, cim_error):
    answer = ask(shared_server, raw)
    assert (answer.status, answer.headers["CIMError"]) == (status, cim_error)
    assert ("WWW-Authenticate" in answer.headers) == (status == 401)


@pytest.mark.parametrize(("raw", "status"), CIM_STATUSES.values(), ids=CIM_STATUSES)
def test_cim_statuses(shared_server, raw, status):
    answer = ask(shared_server, raw)
    assert answer.cim_status == status
    (error,) = answer.xml.iter("ERROR")
    assert error.get("DESCRIPTION")
    assert len(error) == 0  # wbemcli fails on a CIM_Error inside


@pytest.mark.parametrize("raw", SERVED.values(), ids=SERVED)
def test_what_clients_send_is_served(shared_server, raw):
    answer = ask(shared_server, raw)
    assert is_the_queue_list(answer)
    assert answer.headers["CIMOperation"] == "MethodResponse"
    assert answer.body.startswith(b"<?xml ")
    assert answer.xml[0].get("ID") == "0042"


def test_types_come_from_the_class_and_the_reply_suits_every_client(shared_server):
    submit = extrinsic(
        "SubmitJob", "JSIM_BatchService", Executable=value("true"), Priority=value(7), Name=value("&lt;]]&gt;")
    )
    submitted = ask(shared_server, submit.with_headers(CIMObject="root%2Fcimv2%3AJSIM_BatchService"))
    assert shared_server.client.job(submitted.xml.findtext(".//PARAMVALUE[@NAME='JobID']/VALUE")).priority == 7
    for name in ("CIM_ManagedElement", "CIM_RecurringBatchJob"):
        body = ask(shared_server, intrinsic("EnumerateInstances", ClassName=class_name(name))).body
        assert not re.search(rb"<(PROPERTY|VALUE|IRETURNVALUE)[^>]*/>|VALUE\.NULL|CDATA", body)


def test_m_post_is_answered_under_its_prefix_however_it_is_split(shared_server):
    request = M_POST.head(shared_server) + M_POST.body.encode()
    with connect(shared_server) as connection:
        for split in (0, 1, 6, 7, 40):
            connection.sendall(request[:split])
            time.sleep(0.02)
            connection.sendall(request[split:])
            answer = read_answer(connection)
            assert is_the_queue_list(answer)
            assert (answer.headers["48-CIMOperation"], answer.headers["Ext"]) == ("MethodResponse", "")
    assert ask(shared_server, M_POST.edited("</CIM>", "")).headers["48-CIMError"] == "request-not-well-formed"


@pytest.mark.parametrize("path", ["/cimom", "*"])
def test_options_tells_what_is_offered(shared_server, path):
    headers = ask(shared_server, GOOD._replace(method="OPTIONS", path=path, body="", headers={})).headers
    prefix = re.fullmatch(re.escape(MAPPING) + r";ns=(\d+)", headers["Opt"])[1]
    assert headers[f"{prefix}-CIMOM"] == "/cimom"
    assert "query-execution" in headers[f"{prefix}-CIMSupportedFunctionalGroups"]
    assert f"{prefix}-CIMSupportsMultipleOperations" not in headers


def chunked(data, size):
    pieces = [data[start : start + size] for start in range(0, len(data), size)]
    return b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces) + b"0\r\n"


CHUNKED = GOOD.with_headers(Content_Length=None, Transfer_Encoding="chunked")


def test_a_chunked_request_is_served_up_to_the_limit(shared_server):
    with connect(shared_server) as connection:
        connection.sendall(CHUNKED.head(shared_server) + chunked(GOOD.body.encode() + b" " * 200_000, 7) + b"\r\n")
        assert is_the_queue_list(read_answer(connection))
        connection.sendall(CHUNKED.head(shared_server) + chunked(b" " * (2**24 + 1), 2**20) + b"\r\n")
        assert read_answer(connection).status == 413


def test_100_continue_comes_before_the_body_and_only_after_a_login(shared_server):
    expecting = GOOD.with_headers(Expect="100-continue")
    with connect(shared_server) as connection:
        connection.sendall(expecting.head(shared_server))
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(GOOD.body.encode())
        assert is_the_queue_list(read_answer(connection))
        connection.sendall(expecting.with_headers(Authorization=None).head(shared_server))
        assert connection.recv(4096).startswith(b"HTTP/1.1 401")
        while connection.recv(4096):  # it is closed, or the next request would be taken for the body
            pass


@pytest.mark.parametrize("where", ["head", "trailers"])
def test_oversized_headers_end_the_connection(shared_server, where):
    if where == "head":
        request = GOOD.with_headers(X_Padding="x" * 66_000).head(shared_server) + GOOD.body.encode()
    else:
        request = CHUNKED.head(shared_server) + chunked(GOOD.body.encode(), 99) + b"X-Padding: x\r\n" * 20_000 + b"\r\n"
    with connect(shared_server) as connection, suppress(ConnectionError):  # a reset may overtake the answer
        connection.sendall(request)
        assert read_answer(connection).status == 400
    assert is_the_queue_list(ask(shared_server, GOOD))
