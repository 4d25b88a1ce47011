"""`sinfo`: the queues as partitions, and the server's host as the node of those that run their jobs there."""

import time
from typing import NamedTuple

from jsim_provider.client import Client, Queue
from jsim_provider.errors import InvalidError
from jsim_provider.languages.sbatch.syntax import Option
from jsim_provider.languages.sbatch.values import CLUSTER_NAME, host_names
from jsim_provider.slurm import notation
from jsim_provider.slurm.cluster import Cluster
from jsim_provider.slurm.command_line import CLUSTERS, CommandLine, Values, flag, listing
from jsim_provider.slurm.layouts import Field, Fields, Layout
from jsim_provider.slurm.nodes import DEFAULT_PARTITION, NO_NODE, NODE_STATES, Node, availability, node_of
from jsim_provider.state_folder import StateFolder

# The first column is as wide as the longest name in it.
_DEFAULT = "%{partition}P %.5a %.10l %.6D %.6t %N"
_LONG = "%{partition}P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N"
_SUMMARY = "%{partition}P %.5a %.10l %.16F %N"
_BY_NODE = "%{node}N %.6D %.{partition}P %6t"
_BY_NODE_LONG = "%{node}N %.6D %.{partition}P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E"
_REASONS = "%20E %9u %19H %N"
_LEAST_NAME_WIDTH = 9
_STATES_THAT_NO_NODE_HAS = (
    "down",
    "fail",
    "future",
    "maint",
    "completing",
    "comp",
    "unknown",
    "reserved",
    "no_respond",
)


class _Row(NamedTuple):
    queue: Queue
    node: Node


def _partition(row: _Row) -> str:
    if row.queue.name == DEFAULT_PARTITION:
        return f"{row.queue.name}*"
    return row.queue.name


def _time_limit(row: _Row) -> str:
    if row.queue.max_wall_time:
        return notation.short_duration(row.queue.max_wall_time)
    return "infinite"


def _node_counts(row: _Row) -> list[int]:
    """Allocated, idle, other and total."""
    node = row.node
    return [
        int(node.state in ("mixed", "allocated", "draining")),
        int(node.state == "idle"),
        int(node.state == "drained"),
        node.how_many,
    ]


def _cpu_counts(row: _Row) -> str:
    node = row.node
    free = node.cpus - node.busy_cpus
    if node.reason:
        return f"{node.busy_cpus}/0/{free}/{node.cpus}"
    return f"{node.busy_cpus}/{free}/0/{node.cpus}"


_FIELDS: Fields[_Row] = Fields(
    "node",
    [
        Field("partition", "P", "PARTITION", _partition),
        Field("partitionname", "R", "PARTITION", lambda row: row.queue.name),
        Field("cluster", "V", "CLUSTER", lambda row: CLUSTER_NAME),
        Field("available", "a", "AVAIL", lambda row: availability(row.queue).removesuffix("ive")),
        Field("time", "l", "TIMELIMIT", _time_limit),
        Field("defaulttime", "L", "DEFAULTTIME", lambda row: "n/a"),
        Field("size", "s", "JOB_SIZE", lambda row: "1-infinite"),
        Field("root", "r", "ROOT", lambda row: "no"),
        Field("oversubscribe", "h", "OVERSUBSCRIBE", lambda row: "NO"),
        Field("groups", "g", "GROUPS", lambda row: "all"),
        Field("nodes", "D", "NODES", lambda row: row.node.how_many),
        Field("nodeai", "A", "NODES(A/I)", lambda row: "/".join(map(str, _node_counts(row)[:2]))),
        Field("nodeaiot", "F", "NODES(A/I/O/T)", lambda row: "/".join(map(str, _node_counts(row)))),
        Field("nodelist", "N", "NODELIST", lambda row: row.node.name),
        Field("nodehost", "n", "HOSTNAMES", lambda row: row.node.name),
        Field("statecompact", "t", "STATE", lambda row: NODE_STATES[row.node.state]),
        Field("statelong", "T", "STATE", lambda row: row.node.state),
        Field("reason", "E", "REASON", lambda row: row.node.reason or "none"),
        Field("user", "u", "USER", lambda row: "Unknown"),
        Field("timestamp", "H", "TIMESTAMP", lambda row: "Unknown"),
        Field("cpus", "c", "CPUS", lambda row: row.node.cpus),
        Field("cpusstate", "C", "CPUS(A/I/O/T)", _cpu_counts),
        Field("socketcorethread", "z", "S:C:T", lambda row: f"{row.node.cpus}:1:1"),
        Field("sockets", "X", "SOCKETS", lambda row: row.node.cpus),
        Field("cores", "Y", "CORES", lambda row: 1),
        Field("threads", "Z", "THREADS", lambda row: 1),
        Field("memory", "m", "MEMORY", lambda row: row.node.megabytes),
        Field("gres", "G", "GRES", lambda row: row.node.generic_resources),
        Field("disk", "d", "TMP_DISK", lambda row: 0),
        Field("weight", "w", "WEIGHT", lambda row: 1),
        Field("features", "f", "AVAIL_FEATURES", lambda row: None),
        Field("features_act", "b", "ACTIVE_FEATURES", lambda row: None),
    ],
)


def _states(text: str) -> set[str]:
    states = set()
    for word in text.lower().split(","):
        named = {state for state, short in NODE_STATES.items() if word in (state, short)}
        if word == "drain":
            named.add("draining")
        if word in ("alloc", "allocated"):
            named.add("mixed")
        if not named and word not in _STATES_THAT_NO_NODE_HAS:
            raise InvalidError(f'Bad state string: "{word[:80]}"')
        states |= named
    return states


_COMMAND_LINE = CommandLine(
    "sinfo [OPTIONS]",
    [
        listing("partition", "p"),
        Option("nodes", "n", host_names),
        Option("states", "t", _states),
        Option("format", "o"),
        Option("Format", "O"),
        Option("sort", "S"),
        flag("noheader", "h"),
        flag("long", "l"),
        flag("Node", "N"),
        flag("summarize", "s"),
        flag("list-reasons", "R"),
        CLUSTERS,
        # No partition is hidden, there is one cluster, and its one node has just answered.
        flag("all", "a"),
        flag("hide"),
        flag("local"),
        flag("exact", "e"),
        flag("responding", "r"),
    ],
    {"SINFO_FORMAT": "format", "SINFO_PARTITION": "partition", "SINFO_SORT": "sort"},
)


def main(words: list[str], folder: StateFolder) -> int:
    """Gives the exit code."""
    options, operands = _COMMAND_LINE.read(words)
    if operands:
        raise InvalidError(f"Unrecognized option: {operands[0][:80]}")
    with Client(state_dir=folder.path) as client:
        rows = _rows(Cluster(client), options)
    _FIELDS.sort(rows, options.get("sort", "").replace("#", ""))
    layout = _FIELDS.chosen(options, _default_layout(rows, options))
    if "long" in options and "noheader" not in options:
        print(time.strftime("%a %b %d %H:%M:%S %Y"))
    if "clusters" in options and "noheader" not in options:
        print(f"CLUSTER: {CLUSTER_NAME}")
    if "Node" not in options:
        rows = _distinct(rows, layout)
    layout.print(rows, "noheader" not in options)
    return 0


def _rows(cluster: Cluster, options: Values) -> list[_Row]:
    rows = [_Row(queue, node_of(cluster, queue)) for queue in cluster.queues.values()]
    if "partition" in options:
        rows = [row for row in rows if row.queue.name in options["partition"]]
    if "list-reasons" in options:
        rows = [row for row in rows if row.node.reason]
    if "nodes" in options:
        rows = [_without_node_unless(row, row.node.name in options["nodes"]) for row in rows]
    if "states" in options:
        rows = [_without_node_unless(row, row.node.state in options["states"]) for row in rows]
    if "Node" in options or not _shows_partitions(options):
        return [row for row in rows if row.node is not NO_NODE]
    return rows


def _without_node_unless(row: _Row, is_wanted: bool) -> _Row:
    if is_wanted:
        return row
    return _Row(row.queue, NO_NODE)


def _shows_partitions(options: Values) -> bool:
    layout = _FIELDS.chosen(options, _default_layout([], options))
    return any(column.field.heading in ("PARTITION", "AVAIL", "TIMELIMIT") for column in layout.columns)


def _default_layout(rows: list[_Row], options: Values) -> str:
    template = _DEFAULT
    if "summarize" in options:
        template = _SUMMARY
    elif "Node" in options and "long" in options:
        template = _BY_NODE_LONG
    elif "Node" in options:
        template = _BY_NODE
    elif "list-reasons" in options:
        template = _REASONS
    elif "long" in options:
        template = _LONG
    return template.format(
        partition=max([_LEAST_NAME_WIDTH, *(len(_partition(row)) for row in rows)]),
        node=max([_LEAST_NAME_WIDTH, *(len(row.node.name) for row in rows)]),
    )


def _distinct(rows: list[_Row], layout: Layout[_Row]) -> list[_Row]:
    """Partitions share a line where nothing that is shown tells them apart."""
    return list({layout.line(row): row for row in rows}.values())
