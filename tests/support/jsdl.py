"""Small JSDL documents for jobs that a test runs."""

from xml.sax.saxutils import escape


def staged(name, source=None, target=None, flag="overwrite", more=""):
    ends = "".join(
        f"<{tag}><URI>{escape(str(uri))}</URI></{tag}>"
        for tag, uri in (("Source", source), ("Target", target))
        if uri is not None
    )
    return f"<DataStaging><FileName>{name}</FileName><CreationFlag>{flag}</CreationFlag>{ends}{more}</DataStaging>"


def shell_job(script, *parts, posix=""):
    """With no script, a job that only stages files."""
    words = f"<Executable>sh</Executable><Argument>-c</Argument><Argument>{escape(script or '')}</Argument>"
    application = f"<Application><POSIXApplication>{words}{posix}</POSIXApplication></Application>" * bool(script)
    return (
        '<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl" xmlns:jsim="urn:jsim:jsdl:1">'
        f"<JobDescription>{application}{''.join(parts)}</JobDescription></JobDefinition>"
    )


def run(server, script, *parts, client=None, posix="", **options):
    """The finished job, as an administrator sees it."""
    submitted = (client or server.client).submit_document(shell_job(script, *parts, posix=posix), **options)
    return server.finished(submitted.id)
