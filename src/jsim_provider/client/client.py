"""The client: jobs, queues, recurring jobs and the server itself."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, Unpack

from jsim_provider.client.accounting import AccountingCalls
from jsim_provider.client.calls import SERVICE
from jsim_provider.client.connection import Connection, find_address
from jsim_provider.client.controlling import ControllingCalls
from jsim_provider.client.finding import FindingCalls
from jsim_provider.client.identity import IdentityCalls
from jsim_provider.client.records import (
    Account,
    AuditEntry,
    Backend,
    Capability,
    Progress,
    Queue,
    QueueOptions,
    RecurringJob,
    RecurringOptions,
    Service,
    Text,
)
from jsim_provider.client.results import ResultCalls
from jsim_provider.client.steps import StepCalls
from jsim_provider.client.submitting import SubmittingCalls, command_terms
from jsim_provider.client.surroundings import with_surroundings
from jsim_provider.client.translation import text_of, time_of, to_cim
from jsim_provider.errors import NotFoundError, RefusedError
from jsim_provider.state_folder import Address, StateFolder
from jsim_provider.wire.values import ObjectPath

_QUEUE = "JSIM_BatchQueue"
_RECURRING = "JSIM_RecurringBatchJob"
_ACCOUNT = "JSIM_Account"
_FORWARDS = "JSIM_QueueForwardsToBatchSAP"
_NO_QUEUE = "There is no queue named {!r}"
_NO_RECURRING = "You have no recurring job named {!r}"


class Client(SubmittingCalls, FindingCalls, ResultCalls, ControllingCalls, StepCalls, IdentityCalls, AccountingCalls):
    """For one thread at a time. Refusals are raised as the classes of `jsim_provider.errors`."""

    def __init__(self, address: Address | None = None, *, state_dir: str | os.PathLike[str] | None = None) -> None:
        self.address = address or find_address(StateFolder(state_dir))
        self.connection = Connection(self.address)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Hang up. A later call connects again."""
        self.connection.close()

    def _path(self, class_name: str, missing: str, matches: Callable[[dict[str, Any]], bool]) -> ObjectPath:
        for instance in self.connection.instances(class_name):
            if instance.path and matches(instance.properties):
                return instance.path
        raise NotFoundError(missing)

    # Queues

    def queues(self) -> list[Queue]:
        """Every queue, with its settings and its counts of jobs."""
        return self._records(_QUEUE, Queue)

    def queue(self, name: str) -> Queue:
        """The queue of this name. Raises NotFoundError."""
        for found in self.queues():
            if found.name == name:
                return found
        raise NotFoundError(_NO_QUEUE.format(name))

    def _queue_path(self, name: str) -> ObjectPath:
        return self._path(_QUEUE, _NO_QUEUE.format(name), lambda queue: bool(queue["Name"] == name))

    def create_queue(self, name: str, **settings: Unpack[QueueOptions]) -> None:
        """Add a queue. Settings that are left out get their defaults."""
        self.connection.create(_QUEUE, {"Name": name, **to_cim(settings, QueueOptions)})

    def modify_queue(self, name: str, **settings: Unpack[QueueOptions]) -> None:
        """None gives a setting its default, which for a limit is none."""
        self.connection.modify(self._queue_path(name), to_cim(settings, QueueOptions))

    def accept_from_service(self, queue: str, accepting: bool) -> None:
        """The queue's third gate, QueueAcceptingFromService."""
        for association in self.connection.references(self._queue_path(queue), "CIM_QueueForBatchService"):
            assert association.path
            self.connection.modify(association.path, {"QueueAcceptingFromService": accepting})

    def delete_queue(self, name: str) -> None:
        """Refused while the queue holds jobs."""
        self.connection.delete(self._queue_path(name))

    def capabilities(self) -> list[Capability]:
        """What the server's host can do to confine and checkpoint jobs."""
        self.connection.invoke(ObjectPath("JSIM_HostCapability"), "TryAll")
        return self._records("JSIM_HostCapability", Capability)

    def backends(self) -> list[Backend]:
        """What a queue on this server can run its jobs with."""
        return self._records("JSIM_Backend", Backend)

    def forward(self, queue: str, server: str, remote_queue: str | None = None) -> None:
        """Add a configured server to those that the queue hands its jobs to; by default, to its default queue."""
        missing = f"There is no server named {server!r}; add [hosts.servers.{server}] to the configuration"
        access_point = self._path("JSIM_RemoteBatchSAP", missing, lambda each: bool(each["Name"] == server))
        association = {
            "Antecedent": access_point,
            "Dependent": self._queue_path(queue),
            "RemoteQueueName": remote_queue,
        }
        self.connection.create(_FORWARDS, association)

    def stop_forwarding(self, queue: str, server: str | None = None) -> None:
        """To this server, or to all. Once it forwards to none, its jobs run here."""
        links = self.connection.references(self._queue_path(queue), _FORWARDS)
        if not links:
            raise NotFoundError(f"Queue {queue!r} does not forward its jobs")
        if server is None:
            return self.modify_queue(queue, backend="local", backend_options=[])
        for link in links:
            if link.path and link.properties["Antecedent"].keys["Name"] == server:
                return self.connection.delete(link.path)
        raise NotFoundError(f"Queue {queue!r} does not forward its jobs to {server}")

    # Recurring jobs. Another user's is named `user/name`.

    def recurring_jobs(self) -> list[RecurringJob]:
        """Everyone's, with the private parts of other users' left out."""
        return self._records(_RECURRING, RecurringJob)

    def recurring_job(self, name: str) -> RecurringJob:
        """Yours of this name, or another user's `user/name`. Raises NotFoundError."""
        for found in self.recurring_jobs():
            if self._is_called(name, found.owner, found.name):
                return found
        raise NotFoundError(_NO_RECURRING.format(name))

    def _is_called(self, given: str, owner: str, name: str) -> bool:
        return f"{owner}/{name}" in (given, f"{self.address.user}/{given}")

    def _recurring_path(self, name: str) -> ObjectPath:
        missing = _NO_RECURRING.format(name)
        return self._path(_RECURRING, missing, lambda each: self._is_called(name, each["Owner"], each["ElementName"]))

    def create_recurring(self, name: str, command: Sequence[Text], **settings: Unpack[RecurringOptions]) -> None:
        """Submit the command by the schedule that `cron` or `every` gives."""
        terms = command_terms(command) | to_cim(with_surroundings(settings), RecurringOptions)
        self.connection.create(_RECURRING, {"ElementName": name, **terms})

    def modify_recurring(self, name: str, command: Sequence[Text] = (), **settings: Unpack[RecurringOptions]) -> None:
        """A command that is a Slurm script is stored anew, even if its name is the same."""
        terms = to_cim(settings, RecurringOptions)
        if command:
            terms |= command_terms(command) | {"ReadScript": True}
        self.connection.modify(self._recurring_path(name), terms)

    def delete_recurring(self, name: str) -> None:
        """The jobs that it has made stay."""
        self.connection.delete(self._recurring_path(name))

    # Accounts

    def accounts(self) -> list[Account]:
        """The names that have a role of their own."""
        return self._records(_ACCOUNT, Account)

    def add_account(self, name: str, role: str = "viewer") -> str:
        """Returns the token, which is the account's password."""
        return str(self.connection.invoke(SERVICE, "AddAccount", Name=name, Role=role)["Token"])

    def issue_token(self, name: str) -> str:
        """Gives the account's new token. The old one stops working."""
        return str(self.connection.invoke(ObjectPath(_ACCOUNT, {"Name": name}), "IssueToken")["Token"])

    def set_role(self, name: str, role: str) -> None:
        """Make an account or a Unix user a viewer, a user or an administrator."""
        self.connection.modify(ObjectPath(_ACCOUNT, {"Name": name}), {"Role": role})

    def remove_account(self, name: str) -> None:
        """Shut a name out until it is added again. Its jobs stay."""
        self.connection.delete(ObjectPath(_ACCOUNT, {"Name": name}))

    # The server

    def service(self) -> Service:
        """The server's resources, and whether it is draining."""
        return self._records(SERVICE.class_name, Service)[0]

    def drain(self, draining: bool = True) -> None:
        """While draining, jobs are accepted and none starts."""
        self.connection.modify(
            self._path(SERVICE.class_name, "There is no batch service", bool), {"Draining": draining}
        )

    def kill_all(self, timeout: float | None = None) -> Progress:
        """Drain the server, kill every job, and wait until they are gone."""
        self.drain()
        ids = self.unfinished_ids()
        for refusal in self.control("kill", ids):
            if not isinstance(refusal, RefusedError):  # which means that it has just finished
                raise refusal
        return self.wait(*ids, timeout=timeout)

    def audit_log(self) -> Iterator[AuditEntry]:
        """Oldest first."""
        after = 0
        while True:
            page = self.connection.invoke(SERVICE, "ReadAuditLog", After=after)
            if not page["Numbers"]:
                return
            yield from map(AuditEntry, map(time_of, page["Times"]), page["Users"], page["Actions"], page["Targets"])
            after = page["Numbers"][-1]

    def back_up(self, path: Text) -> None:
        """Into a new folder, at an absolute path on the server."""
        self.connection.invoke(SERVICE, "Backup", Path=text_of(path))

    def stop_server(self) -> None:
        """Running jobs go on, and the next server adopts them."""
        self.connection.invoke(SERVICE, "StopService")
