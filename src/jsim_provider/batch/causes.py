"""Why a job waits, runs or has ended, as data; and the one place where that is put into words."""

from msgspec import Struct

from jsim_provider.formats.status_codes import Code

_MAX_PROBLEM_LENGTH = 2000


class Cause(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """Stored by position. Decide by `code`; `str()` gives the words, and is only for showing them to people."""

    code: Code
    public: tuple[str, ...] = ()  # what every viewer may know, such as a limit; it fills the code's sentence
    private: str | None = None  # only for those who manage the job, since it may name the owner's files
    earlier: "Cause | None" = None  # what had happened before

    def without_private_part(self) -> "Cause":
        """The cause as others than the job's owner and the administrators see it."""
        earlier = self.earlier
        if earlier is not None:
            earlier = earlier.without_private_part()
        return Cause(self.code, self.public, earlier=earlier)

    def __str__(self) -> str:
        sentence = _SENTENCES[self.code]
        if self.public or self.earlier:
            sentence = self._filled(sentence)
        if self.private:
            return f"{sentence}: {self.private}"
        return sentence

    def _filled(self, sentence: str) -> str:
        """Facts for which the sentence has no place follow it. An earlier cause that has none comes first."""
        places = sentence.count("{}")
        filled = sentence.format(*self.public[:places], earlier=self.earlier) + "".join(self.public[places:])
        if self.earlier and "{earlier}" not in sentence:
            return f"{self.earlier}. {filled}"
        return filled


class EndingRecord(Struct, frozen=True, array_like=True, omit_defaults=True):
    """What a server that forwarded a job must learn of its end, beyond the exit status."""

    cause: Cause | None = None
    leftovers: Cause | None = None
    is_output_cut: bool = False


def failure(code: Code, problem: object) -> Cause:
    """A cause whose private part is an error or its text, made fit to be stored whatever bytes it quotes."""
    text = str(problem)[:_MAX_PROBLEM_LENGTH]
    return Cause(code, private=text.encode(errors="backslashreplace").decode())


_SENTENCES = {
    Code.QUEUED: "Waiting for its turn",
    Code.HELD: "Held until it is released",
    Code.DEPENDENCY: "Waiting for {}",
    Code.START_TIME: "Waiting for its start time, {}",
    Code.RETRY_DELAY: "Waiting to retry at {}; attempt {}: {earlier}",
    Code.WINDOW: "Waiting until its next window opens, at {}",
    Code.NO_WINDOW: "Waiting outside its windows; none opens before its deadline",
    Code.ARRAY_LIMIT: "Waiting for its turn: its array runs at most {} at once",
    Code.REQUIREMENTS: "Waiting for its requirements to be met",
    Code.STORAGE: "Waiting for room to keep its output",
    Code.RESOURCES: "Waiting for {}",
    Code.RESERVED: "Waiting: what is free is kept for job {}, which is ahead and needs more",
    Code.KEPT_FOR_SUSPENDED: "Waiting: free slots are kept for a suspended job that is to go on",
    Code.QUEUE_LIMIT: "Waiting: queue '{}' runs at most {} at once (MaxRunningJobs)",
    Code.USER_LIMIT: "Waiting: queue '{}' gives a user at most {} at once",
    Code.OPEN_FILES_LIMIT: "Waiting: the server's limit on open files allows no more jobs at once",
    Code.QUEUE_DISABLED: "Waiting: queue '{}' is disabled",
    Code.REORDERING: "Waiting: the jobs of queue '{}' are being put in their new order",
    Code.DRAINING: "Waiting: the server is draining",
    Code.BACKEND_BUSY: "Waiting: {}",
    Code.BACKEND_UNAVAILABLE: "Waiting: {}",
    Code.HANDING_OVER: "Being handed to its backend",
    Code.QUEUED_IN_BACKEND: "Waiting in its backend: {}",
    Code.HELD_IN_BACKEND: "Held in its backend until it is released",
    Code.UNREACHABLE: "Its backend can't be reached: {}",
    Code.STAGING: "{}",
    Code.RUNNING: "Running",
    Code.OUTPUT_WAITS: "Running. Its output waits for room on the server's disk",
    Code.SUSPENDED: "Suspended until it is resumed",
    Code.OUTSIDE_WINDOW: "Suspended {}",
    Code.RESUMING: "Suspended: {}",
    Code.STOPPING: "Stopping: {earlier}",
    Code.STOPPING_LATER: "Stopping when its backend is back: {earlier}. A kill gives it up now",
    Code.COMPLETED: "Completed",
    Code.EXIT_CODE: "Exited with code {}",
    Code.SIGNAL: "Killed by signal {}",
    Code.CANCELLED: "Cancelled by {}",
    Code.KILLED: "Killed by {}",
    Code.DELETED: "Deleted by {}",
    Code.REQUEUED: "Requeued by {}",
    Code.WINDOW_CLOSED: "Its window closed",
    Code.WITHDRAWN: "Withdrawn by {} before it started, to run at another site",
    Code.DEPARTED: "Stopped at a checkpoint, to go on at another site",
    Code.MOVED: "Stopped at a checkpoint on {}, to go on at another site",
    Code.NOT_SAVED: "It could not be saved",
    Code.WALL_TIME_LIMIT: "Exceeded its wall time limit of {}",
    Code.CPU_TIME_LIMIT: "Exceeded its CPU time limit of {}",
    Code.MEMORY_LIMIT: "Exceeded its memory limit of {}",
    Code.OUTPUT_LIMIT: "Exceeded the output limit of {} ({})",
    Code.STORAGE_LIMIT: "Exceeded {}",
    Code.SUSPENSION_LIMIT: "It was suspended for longer than its queue's wall time limit of {}",
    Code.DEADLINE: "Its deadline passed",
    Code.DEPENDENCY_NEVER_MET: "Its dependency can never be met: {}",
    Code.REFUSED: "It was refused",
    Code.START_FAILED: "Could not start",
    Code.STAGE_IN_FAILED: "Stage-in failed",
    Code.STAGE_OUT_FAILED: "Stage-out failed",
    Code.DELIVERED_LATER: "Its files were delivered by a later stage-out. Before that: {earlier}",
    Code.FILES_NOT_RETURNED: "Its files could not be brought back",
    Code.CRASHED: "Killed by signal {}",
    Code.RESTORE_FAILED: "It crashed, and checkpoint {} could not be restored",
    Code.ENDED_BY_BACKEND: "{}",
    Code.LOST_ITS_NODE: "{}",
    Code.CANCELLED_IN_BACKEND: "{earlier} on {}",
    Code.ABANDONED: "{earlier} while {}, so it may still be running",
    Code.RESULT_UNKNOWN: "Its result is unknown, because {}",
    Code.LEFTOVERS: "Ended {} that it left running",
    Code.RUN_SKIPPED: "The run of {} was skipped, as {}",
}
