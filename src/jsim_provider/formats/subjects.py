"""A certificate's subject, as grids write it."""

from cryptography import x509
from cryptography.x509.oid import NameOID

# OpenSSL's names, where RFC 4514 has none or another.
_LABELS = {
    NameOID.BUSINESS_CATEGORY: "businessCategory",
    NameOID.DN_QUALIFIER: "dnQualifier",
    NameOID.EMAIL_ADDRESS: "emailAddress",
    NameOID.GENERATION_QUALIFIER: "generationQualifier",
    NameOID.GIVEN_NAME: "GN",
    NameOID.INITIALS: "initials",
    NameOID.ORGANIZATION_IDENTIFIER: "organizationIdentifier",
    NameOID.POSTAL_CODE: "postalCode",
    NameOID.PSEUDONYM: "pseudonym",
    NameOID.SERIAL_NUMBER: "serialNumber",
    NameOID.STREET_ADDRESS: "street",
    NameOID.SURNAME: "SN",
    NameOID.TITLE: "title",
    NameOID.UNSTRUCTURED_NAME: "unstructuredName",
    x509.ObjectIdentifier("2.5.4.13"): "description",
    x509.ObjectIdentifier("2.5.4.41"): "name",
}


def slashed(name: x509.Name) -> str:
    """As OpenSSL and grid-mapfiles write a subject: /O=Example/CN=Ann Smith."""
    text = ""
    for part in name.rdns:
        attributes = [f"{_LABELS.get(each.oid, each.rfc4514_attribute_name)}={each.value!s}" for each in part]
        text += "/" + "+".join(attributes)
    return text
