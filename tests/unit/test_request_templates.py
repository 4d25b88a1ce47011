"""A request that is read from a template means what the parser makes of it."""

import asyncio

import pytest

from jsim_provider.cimxml import templates
from jsim_provider.cimxml.cache import Cache
from jsim_provider.cimxml.call import ProtocolError, parse_call
from jsim_provider.wire.xml_reading import read_named
from support.wire import intrinsic

HEADERS = {b"cimoperation": b"MethodCall", b"cimmethod": b"GetInstance", b"cimobject": b"root/cimv2"}
QUEUE = '<KEYBINDING NAME="Queue"><KEYVALUE>default</KEYVALUE></KEYBINDING>'
BINDINGS = {
    "plain": '<KEYBINDING NAME="ID"><KEYVALUE VALUETYPE="string">{}</KEYVALUE></KEYBINDING>',
    "unnamed": "<KEYVALUE>{}</KEYVALUE>",
    "after a bracket": '<KEYBINDING NAME="ID"><KEYVALUE>a>{}</KEYVALUE></KEYBINDING>',
    "after CDATA": '<KEYBINDING NAME="ID"><KEYVALUE><![CDATA[a]]>{}</KEYVALUE></KEYBINDING>',
    "in a comment": '<!-- >{}</KEYVALUE> --><KEYBINDING NAME="ID"><KEYVALUE>7</KEYVALUE ></KEYBINDING>',
    "given twice": '<KEYBINDING NAME="Queue"><KEYVALUE>{}</KEYVALUE></KEYBINDING>',
    "in a reference": '<KEYBINDING NAME="Job"><VALUE.REFERENCE><INSTANCENAME CLASSNAME="J"><KEYVALUE>{}</KEYVALUE>'
    "</INSTANCENAME></VALUE.REFERENCE></KEYBINDING>",
}
KEYS = ["7", "8", "", "a.b-c", "7 ", "&#55;", "é", "a&amp;b", "<", "\r", "--", "9"]


def request(binding, key, message_id):
    name = f'<INSTANCENAME CLASSNAME="C">{QUEUE}{binding.format(key)}</INSTANCENAME>'
    raw = intrinsic("GetInstance", InstanceName=name, LocalOnly="<VALUE>FALSE</VALUE>")
    return raw.edited('"0042"', message_id).body.encode()


def meaning(read, *arguments):
    try:
        call = read(*arguments)
    except ProtocolError as error:
        return error.cim_error
    return call.message_id, call.name, call.namespace, call.target, call.values or read_named(call.parameters)


@pytest.mark.parametrize("binding", BINDINGS.values(), ids=BINDINGS)
def test_each_of_a_run_of_requests_means_what_the_parser_says(binding):
    async def check():
        cache = Cache()
        for message_id in ('"1"', '"2"', '""', "'3'", '"&#52;"', '"<"'):
            for key in KEYS:
                for headers in (HEADERS, HEADERS | {b"cimobject": b"interop"}, HEADERS | {b"cimoperation": b"x"}):
                    body = request(binding, key, message_id)
                    assert meaning(templates.read_call, cache, headers, body) == meaning(parse_call, headers, body)

    asyncio.run(check())


def test_only_the_first_of_a_run_is_parsed(monkeypatch):
    async def check():
        cache = Cache()
        templates.read_call(cache, HEADERS, request(BINDINGS["plain"], "7", '"1"'))
        monkeypatch.delattr(templates, "parse_call")
        call = templates.read_call(cache, HEADERS, request(BINDINGS["plain"], "8", '"2"'))
        assert (call.message_id, call.values["InstanceName"].keys) == ("2", {"Queue": "default", "ID": "8"})

    asyncio.run(check())
