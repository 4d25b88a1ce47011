"""What the batch rules can tell a backend to do."""

from enum import Enum, auto


class Action(Enum):
    """What an instruction tells a backend to do with a job."""

    LAUNCH = auto()
    LAUNCH_ARRAY = auto()  # the whole array whose first job this is; the chore of its arrival sleeps until woken
    ADOPT = auto()  # a job of such an array, which has now been made
    PAUSE = auto()
    RESUME = auto()
    STOP = auto()
    REPRIORITIZE = auto()
    SET_WALL_LIMIT = auto()
