"""The client's calls that make jobs."""

import os
from collections.abc import Sequence
from typing import Any, Unpack

from jsim_provider.client.calls import SERVICE, Calls, ignore_progress
from jsim_provider.client.records import Files, JobOptions, Moved, Submitted, Text
from jsim_provider.client.surroundings import with_surroundings
from jsim_provider.client.translation import text_of, to_cim
from jsim_provider.errors import InvalidError

_NONE: Files = {}


def _submitted(job_ids: list[str], outputs: dict[str, Any]) -> Submitted:
    return Submitted(
        id=outputs.get("ArrayID", job_ids[0]),
        job_ids=job_ids,
        warnings=outputs.get("Warnings", ()),
        inout=outputs.get("InOut"),
        x11="X11" in outputs,
    )


def command_terms(command: Sequence[Text]) -> dict[str, Any]:
    """A command as CIM's Executable and Arguments. A lone string is refused, for no shell would split it."""
    if not command or isinstance(command, str | bytes | os.PathLike):
        raise InvalidError("A command is a list: the executable, then its arguments")
    return {"Executable": text_of(command[0]), "Arguments": list(map(text_of, command[1:]))}


class SubmittingCalls(Calls):
    """From a command, a script or a job document."""

    def submit(
        self,
        command: Sequence[Text],
        *,
        script: str | bytes | None = None,
        inputs: Files = _NONE,
        moved: Moved = ignore_progress,
        **options: Unpack[JobOptions],
    ) -> Submitted:
        """The job is on disk when this returns. `inputs` maps names in its sandbox to files here.

        `script` is a script's text, to store and run; the command's first word then only names it.
        With `each_line` and an empty command, each line is a command for the shell.
        """
        if not command and options.get("each_line") is not None:
            command = [""]
        terms = command_terms(command) | to_cim(with_surroundings(options), JobOptions)
        if script is not None:
            terms["Script"] = text_of(script)
        outputs = self._submit("SubmitJob", terms, inputs, _NONE, moved)
        first = int(outputs["JobID"])
        job_ids = list(map(str, range(first, first + outputs.get("JobCount", 1))))
        return _submitted(job_ids, outputs)

    def submit_document(
        self,
        document: str | bytes,
        *,
        files: Files = _NONE,
        inputs: Files = _NONE,
        moved: Moved = ignore_progress,
        **options: Unpack[JobOptions],
    ) -> Submitted:
        """JSDL or JDML; options win over what it says. `files` maps the client's files that it names to files here."""
        if isinstance(document, bytes):
            from jsim_provider.languages.document import decoded

            document = decoded(document)
        terms = {"Document": document} | to_cim(with_surroundings(options), JobOptions)
        outputs = self._submit("SubmitDocument", terms, inputs, files, moved)
        return _submitted(outputs["JobIDs"], outputs)

    def _submit(self, method: str, terms: dict[str, Any], inputs: Files, files: Files, moved: Moved) -> dict[str, Any]:
        if not (inputs or files):
            return self.connection.invoke(SERVICE, method, **terms)
        from jsim_provider.client.files import uploaded

        with uploaded(self.connection, {**files, **inputs}, moved) as upload:
            return self.connection.invoke(SERVICE, method, **terms, Upload=upload, Inputs=list(inputs) or None)
