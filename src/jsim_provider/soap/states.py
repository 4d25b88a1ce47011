"""The engine's states as the paper's six."""

from collections.abc import Iterator

from jsim_provider.batch.job import FINISHED, WAITING, State
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.states import MOVES
from jsim_provider.providers.job_columns import SHOWN
from jsim_provider.soap.writing import SERVICE, fields

_MEANINGS = {
    "pending": "Accepted, and waiting for its turn, its release, other jobs or a fitting host",
    "scheduled": "Waiting for a set time, or in the queue of another resource manager",
    "running": "Staging its files or executing",
    "suspended": "Started, and paused by request or outside its time windows",
    "done": "Ended with exit code 0, and its files are delivered",
    "exit": "Failed, or was cancelled",
}
_NAMES = {
    **dict.fromkeys(State, "running"),
    **dict.fromkeys(WAITING, "pending"),
    **dict.fromkeys((State.TIMED, State.HANDED_OVER, State.HELD_THERE), "scheduled"),
    **dict.fromkeys((State.SUSPENDED, State.PARKED), "suspended"),
    **dict.fromkeys(FINISHED, "exit"),
    State.SUCCEEDED: "done",
}
_ONLY_ELSEWHERE = {State.HANDED_OVER, State.HELD_THERE, State.UNKNOWN}
URIS = {state: f"{SERVICE}:state:{name}" for state, name in _NAMES.items()}
# The URI, and the word that the command line and CIM's State property have.
STATE_FIELDS = {state: fields(state=URIS[state], detail=SHOWN[state].state) for state in State}


def describe_states(queue: Queue) -> Iterator[str]:
    """A `state` element for each of the six, with the engine's states that it covers and those that can follow it."""
    possible = set(State)
    if queue.is_local:
        possible -= _ONLY_ELSEWHERE
    for name, meaning in _MEANINGS.items():
        members = sorted(state for state in possible if _NAMES[state] == name)
        uri = URIS[members[0]]
        following = {URIS[after] for state in members for after in MOVES[state] & possible} - {uri}
        if FINISHED.issuperset(members):
            following = set()  # a rerun begins the job's life anew
        head = fields(uri=uri, meaning=meaning, initial=not WAITING.isdisjoint(members), final=not following)
        details = (fields(detail=word) for word in dict.fromkeys(SHOWN[state].state for state in members))
        yield f"<state>{head}{''.join(details)}{''.join(fields(next=each) for each in sorted(following))}</state>"
