"""The SOAP service: whose certificates it trusts, and who they are."""

from jsim_provider.config.section import Section


class SoapConfig(Section, frozen=True):
    pass
