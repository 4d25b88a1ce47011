"""Sound inputs, damaged in a few places. Each mutator keeps most of its format, so that damage gets past the lexer."""

import copy
import os
import random
import re
import time

from lxml import etree

NUMBERS = [
    *"0 -0 -1 1 2 7 13 24 31 32 60 256 65536 0.5 .5 1. 1e-320 1e308 1e999 -1e999 nan inf 0x10 1_0 +1 ٣ ²".split(),  # noqa: SIM905
    *(str(2**bits + off) for bits in (31, 32, 53, 63, 64) for off in (-1, 0)),
    *("9" * digits for digits in (9, 12, 18, 40, 400, 5000)),
    "0" * 5000,
]
TIMES = [
    *("0001-01-01T00:00:00", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59", "9999-12-31T23:59:59-23:59"),
    *("00010101000000.000000+999", "99991231235959.999999-999", "99999999235959.999999:000", "29.02.2031 24:00"),
    *("00000000000000.000000:000", "19691231235959.******+000"),
]
WORDS = ["", " ", "\t", "\n", "\r\n", "é😀", "İß", "\u2028", "\ufeff", "\U0010fe80", "true", "null", "..", "x" * 5000]
WORDS += ["%s", "{0}", "${x}", "[]", "{}", *"\"'\\/()[]{}<>&%*?,.:;=-+#@|^$_"]
_TOKEN = re.compile(r"\d+|\w+|\s+|.", re.DOTALL)


def cases(count):
    """A generator of chance for each case: `count` fixed ones, or new ones for JSIM_FUZZ_SECONDS."""
    if seconds := os.environ.get("JSIM_FUZZ_SECONDS"):
        end, first, done = time.monotonic() + float(seconds), time.time_ns(), 0
        while time.monotonic() < end:
            yield random.Random(first + done)
            done += 1
        print(f"\n{os.environ['PYTEST_CURRENT_TEST'].split()[0]}: {done} cases")
    else:
        yield from map(random.Random, range(count))


def _places(chance):
    return range(chance.choice([1, 1, 1, 2, 2, 3, 6]))


def _odd(chance):
    return chance.choice(chance.choice([NUMBERS, NUMBERS, WORDS, WORDS, TIMES]))


def mutate_text(chance, text, others=()):
    """By token. New tokens are odd values, or come from the other samples."""
    tokens = _TOKEN.findall(text)
    for _ in _places(chance):
        at = chance.randrange(len(tokens) + 1)
        end = at + chance.choice([1, 1, 2, 3, 8])
        donor = _TOKEN.findall(chance.choice([text, *others]))
        start = chance.randrange(len(donor) + 1)
        numbers = [index for index, token in enumerate(tokens) if token.isdigit()]
        match chance.randrange(8):
            case 0 | 1 if numbers:
                tokens[chance.choice(numbers)] = chance.choice(NUMBERS)
            case 2:
                del tokens[at:end]
            case 3:
                tokens[at:end] = donor[start : start + end - at]
            case 4:
                tokens[at:at] = donor[start : start + chance.randrange(1, 20)]
            case 5:
                tokens[at:at] = [("".join(tokens[at:end]) * chance.choice([1, 2, 40, 1200]))[:50_000]]
            case _:
                tokens[at : at + chance.randrange(2)] = [_odd(chance)]
    return "".join(tokens)


def mutate_bytes(chance, data, others=()):
    """As text, and now and then with a wrong byte or an early end."""
    texts = [each.decode(errors="surrogateescape") for each in (data, *others)]
    data = mutate_text(chance, texts[0], texts).encode(errors="surrogateescape")
    at = chance.randrange(len(data) + 1)
    match chance.randrange(12):
        case 0:
            return data[:at]
        case 1:
            return data[:at] + chance.choice([b"\0", b"\xff", b"\xc3", b"\x1b", b"\xed\xa0\x80"]) + data[at:]
    return data


def _new_value(chance, old, donors):
    return chance.choice([_odd(chance), mutate_text(chance, old), chance.choice(donors or [old])])


def mutate_xml(chance, data, others=(), within="."):
    """By element, below the one that `within` finds. One case in ten is damaged as bytes."""
    if chance.random() < 0.1:
        return mutate_bytes(chance, data, others)
    root = etree.fromstring(data)
    donors = list(etree.fromstring(chance.choice([data, *others])).find(within).iter("*"))
    top = root.find(within)
    for _ in _places(chance):
        if elements := list(top.iterdescendants("*")):
            _damage(chance, elements, donors)
    return etree.tostring(root, encoding="utf-8")


def _damage(chance, elements, donors):
    element, donor = chance.choice(elements), copy.deepcopy(chance.choice(donors))
    parent = element.getparent()
    match chance.randrange(12):
        case 0:
            element.tag = donor.tag
        case 1:
            parent.remove(element)
        case 2:
            parent.extend(copy.deepcopy(element) for _ in range(chance.choice([1, 1, 1, 30])))
        case 3:
            element.insert(chance.randrange(len(element) + 1), donor)
        case 4:
            parent.replace(element, donor)
        case 5:
            for _ in range(chance.choice([1, 1, 70, 240])):
                element.addprevious(wrapper := element.makeelement(element.tag, element.attrib))
                wrapper.append(element)
                element = wrapper
        case 6 | 7 if holders := [each for each in elements if each.attrib]:
            element = chance.choice(holders)
            name = chance.choice(element.keys())
            old = element.attrib.pop(name)
            if chance.random() < 0.8:
                element.set(name, _new_value(chance, old, [each.get(name) for each in donors if each.get(name)]))
        case _:
            element = chance.choice([each for each in elements if not len(each)])
            element.text = _new_value(chance, element.text or "", [each.text for each in donors if each.text])
