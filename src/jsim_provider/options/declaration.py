"""What an entry in the table of job options can say."""

from enum import Enum, auto
from typing import NamedTuple


class Kind(Enum):
    """The type and unit of a value. Each interface knows how to read and show each kind.

    The comments give the type in Python, then that in CIM, which is also JobSpec's unless the option has a notation.
    """

    SWITCH = auto()  # bool; boolean
    NUMBER = auto()  # int; any integer type that holds its range
    SIGNAL = auto()  # int, typed as a number or a name; uint16
    SECONDS = auto()  # float; uint32 with Units ("Seconds")
    MILLISECONDS = auto()  # float, in seconds; uint32 with Units ("MilliSeconds")
    BYTES = auto()  # int; uint64 with Units ("Bytes")
    TIME = auto()  # datetime; datetime, which JobSpec holds as seconds since 1970
    TEXT = auto()  # str; string
    OS_TEXT = auto()  # str, bytes or a path, such as a process takes; string, which JobSpec holds as bytes
    TEXTS = auto()  # a list of str; string[]
    OS_TEXTS = auto()  # a list of OS_TEXT; string[]
    WORDS = auto()  # as TEXTS, but typed at once, with commas between
    JOB_IDS = auto()  # jobs or their IDs; string[]
    VARIABLES = auto()  # a dict; string[] of NAME=value, which JobSpec holds as bytes
    SOFT_LIMITS = auto()  # a dict; string


class Audience(Enum):
    """Who may see what a job gave for an option."""

    EVERYONE = auto()  # who has signed in
    OWNER = auto()  # and administrators
    SECRET = auto()  # as OWNER, but it often holds passwords, so no CIM property gives it back


class Backends(Enum):
    """Our own backends, as far as they differ in the options that they apply."""

    LOCAL = auto()
    SSH = auto()
    CLUSTERS = auto()  # every cluster system, Slurm included
    SLURM = auto()
    FORWARD = auto()  # it hands on the whole JobSpec, and the other server refuses what it lacks
    SIMULATED = auto()  # the mock's, which runs no process


class Feature(NamedTuple):
    """What a backend must offer for a job that gives the option. A queue whose backend lacks it refuses the job."""

    name: str  # as refusals and `jsim queue backends` show it, and as a third party's backend lists it
    offered_by: tuple[Backends, ...]


class Range(NamedTuple):
    """The least and the most that a job may ask for, in JobSpec's unit. Of a list, it bounds the length."""

    subject: str  # begins the refusal: "<subject> must be from 1 to 9, not 10"
    lowest: float
    highest: float


class Choices(NamedTuple):
    """The only words that a text, or each item of a list, may be. Case does not matter."""

    subject: str  # begins the refusal: "<subject> must be one of ..."
    words: tuple[str, ...]


class Flag(NamedTuple):
    """The option on the command line."""

    names: str  # such as "-t --wall-time"
    help: str
    metavar: str | None = None  # by default, the name of its kind
    repeats: bool = False  # each use adds an item to the list
    is_read_first: bool = False  # because other flags are read by it


class Section(Enum):
    """A part of the console's forms for a job."""

    MAIN = auto()
    LIMITS = auto()
    MORE = auto()
    LAST = auto()  # beside the button; only for a single job


class FormField(NamedTuple):
    """The option in the console's forms."""

    section: Section
    label: str
    hint: str = ""  # by default, an example of its kind


class Option(NamedTuple):
    """All that is known of one option, apart from the code that enforces it.

    The first five have no default, so that a new option can't be public, or be ignored by a backend, by oversight.
    """

    # Of JobSpec; "a.b" is a part of the field a. None for what steers the submission and is not kept with the job.
    field: str | None
    cim_name: str  # of the parameter of SubmitJob and SubmitDocument, and of any property
    kind: Kind
    audience: Audience
    # None only if the engine applies the option itself, or every backend must, a third party's included.
    feature: Feature | None

    range: Range | None = None
    choices: Choices | None = None
    zero_is_unlimited: bool = False  # so that 0 needs no feature
    # The local runner gets its value, as `launch["options"][keyword]`, for a job that gives it.
    is_for_runner: bool = False
    flag: Flag | None = None
    form: FormField | None = None
    # Its label in `jsim show` and on the job's page in the console. With one, it is an output of GetConfinement.
    detail: str | None = None
    is_job_property: bool = False  # of JSIM_BatchJob, so that it is in every listing and queries can use it
    # By `jsim modify` and `jsim rerun`, and so a parameter of ModifyJobs and RerunJobs. Only for what everyone sees.
    is_changeable: bool = False

    @property
    def spec_field(self) -> str:
        """The field of JobSpec that holds the value, or the structure that the value is a part of."""
        assert self.field, f"{self.cim_name} is not kept with the job"
        return self.field.partition(".")[0]
