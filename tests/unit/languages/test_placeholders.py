"""Empty JSDL elements count as absent."""

import pytest
from unit.languages.documents import jsdl, spec_of

from jsim_provider.languages.errors import DocumentError


@pytest.mark.parametrize(
    "parts",
    [
        {"resources": "<CandidateHosts><HostName/></CandidateHosts>"},
        {"resources": "<CPUArchitecture><CPUArchitectureName> </CPUArchitectureName></CPUArchitecture>"},
        {"resources": "<ExclusiveExecution/><Uptime/><TotalCPUCount><Exact/></TotalCPUCount>"},
        {"resources": "<TotalDiskSpace><Range><LowerBound exclusiveBound='false'/></Range></TotalDiskSpace>"},
        {"resources": "<FileSystem name=''><MountPoint/></FileSystem>"},
        {"program": "<WallTimeLimit/><StackSizeLimit/><Environment/><Environment name=''/><Input/><Input/>"},
        {"description": "<JobIdentification><JobName/><JobProject/><JobAnnotation/></JobIdentification>"},
        {"description": "<DataStaging><FileName/><CreationFlag/><Source><URI/></Source></DataStaging>"},
        {"description": "<LifeTime><StartTime/><TimeInterval><Start/><End/></TimeInterval></LifeTime><delegation/>"},
    ],
)
def test_a_placeholder_is_absent(parts):
    assert spec_of(jsdl(**parts)) == spec_of(jsdl())


def test_a_placeholder_beside_a_value_leaves_the_value():
    spec = spec_of(jsdl(resources="<CandidateHosts><HostName/><HostName>a</HostName></CandidateHosts>"))
    assert spec.requirements.candidate_hosts == ("a",)


def test_an_empty_argument_or_variable_is_no_placeholder():
    spec = spec_of(jsdl(program="<Argument/><Environment name='A'/>"))
    assert (spec.arguments, spec.environment) == ((b"",), (b"A=",))


def test_a_placeholder_never_widens_a_firewall():
    with pytest.raises(DocumentError, match="Netmask"):
        spec_of(jsdl(resources="<x:Network><x:Netmask/><x:Ports>80</x:Ports></x:Network>"))
