"""The flags, and which command takes which."""

import textwrap
from typing import NamedTuple

from absl import flags

from recjax.errors import RecjaxError, unknown_name


class Command(NamedTuple):
    summary: str
    required: tuple[str, ...]
    optional: tuple[str, ...]


COLUMN_FLAGS = ("user", "item", "rating", "weight", "event", "time", "context")
PLAIN_READ_FLAGS = ("like", "unrated", "time_format", "user_features", "item_features", "encoding")
_READ = (*COLUMN_FLAGS, *PLAIN_READ_FLAGS, "event_weights", "feature_types")
_NEWCOMERS = ("user_features", "item_features", "encoding")
_LISTS = ("k", "allow", "deny", "out", "escape_formulas")
COMMANDS = {
    "compare": Command(
        "Find which model suits the data, and write a report.",
        (),
        ("data", "models", "minutes", "report", "k", "head", "exclude_seen", "seed", *_READ),
    ),
    "tune": Command(
        "Search a model's settings on validation events.",
        ("data",),
        (
            "model",
            "set",
            "validation",
            "minutes",
            "trials",
            "metric",
            "study",
            "exclude_seen",
            "seed",
            *_READ,
        ),
    ),
    "fit": Command(
        "Train a model on all of the data and save it.",
        ("data", "out"),
        ("model", "set", "validation", "model_file", "checkpoints", "seed", *_READ),
    ),
    "recommend": Command(
        "List the best items for each user, or for the users of new events.",
        ("model_file",),
        ("users", "data", "exclude_seen", "tail_share", "in_context", *_LISTS, *_READ),
    ),
    "similar": Command(
        "List the nearest items to each item.",
        ("model_file",),
        ("items", *_LISTS, "item_features", "encoding"),
    ),
    "evaluate": Command(
        "Score a saved model on held-out events.",
        ("model_file", "data"),
        ("k", "head", "exclude_seen", "history", "rolling", "tail_share", *_READ),
    ),
}


def _define() -> flags.FlagValues:
    values = flags.FlagValues()
    text = {
        "data": "The file of events. Without it, compare uses the built-in synthetic shop.",
        "validation": "A file of events to stop or to tune by. It is read like --data.",
        "history": "A file of untrained events that came before --data. It is read like --data.",
        "model_file": "A model that fit saved. For fit, one to go on from with --data.",
        "report": "The HTML file to write; by default report.html. Empty for none.",
        "checkpoints": "A folder from which an interrupted fit resumes.",
        "study": "A file that keeps the trials, and from which the search resumes.",
        "metric": "What to tune for; by default ndcg@10.",
        "in_context": "The present context, for FM, such as hour=18,place=home.",
        "event": "The column of event types; false to ignore one.",
        "event_weights": "What they mean, such as view=1,cart=3,skip=dislike,search=ignore.",
        "out": "The file to write. Lists go to .csv, .tsv, .jsonl or .parquet, else to the screen.",
        "allow": "A file of the only item ids to list: one a line, or a table with an item column.",
        "deny": "A file of item ids never to list, like --allow.",
        "user": "The column of user ids: a name, or a position from 0.",
        "item": "The column of item ids.",
        "rating": "The column of ratings; false to ignore one.",
        "weight": "The column of counts or quantities; false to ignore one.",
        "time": "The columns of times; row if the rows are in order; false to ignore one.",
        "context": "Further columns to keep with each event.",
        "time_format": "How times are spelled, such as %d/%m/%Y.",
        "user_features": "A file with a row for each user. For a saved model, new users.",
        "item_features": "A file with a row for each item. For a saved model, new items.",
        "feature_types": "Types to use, such as zip=category,url=ignore. A model keeps its own.",
        "encoding": "The encoding of text that is not UTF-8, UTF-16 or Windows-1252.",
    }
    for name, description in text.items():
        flags.DEFINE_string(name, None, description, values)
    flags.DEFINE_string("model", "bpr", "The model's name.", values)
    flags.DEFINE_list(
        "models", None, "The models' names; by default all that suit the data.", values
    )
    flags.DEFINE_multi_string("set", [], "A model setting, as dim=128. Repeat it for more.", values)
    flags.DEFINE_list("users", None, "User ids, separated by commas; by default all.", values)
    flags.DEFINE_list("items", None, "Item ids, separated by commas; by default all.", values)
    flags.DEFINE_integer("k", 10, "The length of a list.", lower_bound=1, flag_values=values)
    flags.DEFINE_integer("trials", 100, "The most trials.", lower_bound=1, flag_values=values)
    flags.DEFINE_float("minutes", None, "The time limit; by default 4.", flag_values=values)
    flags.DEFINE_float(
        "tail_share", 0.0, "The least share of a list from the long tail.", flag_values=values
    )
    flags.DEFINE_integer("seed", 0, "The random seed.", lower_bound=0, flag_values=values)
    flags.DEFINE_float("head", 0.2, "The share of the items in the head.", flag_values=values)
    flags.DEFINE_float("like", None, "The lowest rating that is a like.", flag_values=values)
    flags.DEFINE_float("unrated", None, "A rating that means: not rated.", flag_values=values)
    flags.DEFINE_bool("exclude_seen", True, "Leave out the items that a user has seen.", values)
    flags.DEFINE_bool("rolling", False, "Score each event given all before it.", values)
    flags.DEFINE_bool(
        "escape_formulas",
        True,
        "Put ' before ids that a spreadsheet would run as formulas.",
        values,
    )
    return values


def parse(command: str, arguments: list[str]) -> flags.FlagValues:
    """The flags of one command. Any that it would ignore is refused."""
    if command not in COMMANDS:
        raise unknown_name("command", command, COMMANDS)
    _, required, optional = COMMANDS[command]
    values = _define()
    try:
        extra = values([command, *arguments])[1:]
        given = [name for name in values if values[name].present]
    except flags.UnrecognizedFlagError as error:
        extra, given = [], [error.flagname]
    except flags.Error as error:
        raise RecjaxError(str(error)) from error
    for name in given:
        if name not in required + optional:
            valid = (f"--{flag}" for flag in required + optional)
            raise unknown_name(f"{command} flag", f"--{name}", valid)
    if extra:
        raise RecjaxError(f"Unexpected argument {extra[0]!r}. Flags look like --data=FILE.")
    unused = set(given) & set(_READ)
    if values.model_file and (values.user_features or values.item_features):
        unused -= set(_NEWCOMERS)
    if values.data is None and unused:
        raise RecjaxError(f"--{min(unused)} describes a file, so it needs --data.")
    if values.data is not None and values.users is not None:
        raise RecjaxError("--data says whom to recommend for, so leave --users out.")
    for name in required:
        if not values[name].value:
            raise RecjaxError(f"{command} needs --{name}=FILE. {values[name].help}")
    return values


def reading(values: flags.FlagValues) -> list[str]:
    """The flags that say which file to read and how, as another command would take them."""
    given = [name for name in ("data", *_READ) if values[name].present]
    return [f"--{name}={values[name].value}" for name in given] or ["--data=FILE"]


def usage(command: str | None) -> str:
    """The help text of one command, or the list of commands."""
    if command not in COMMANDS:
        lines = [f"  {name:<11}{entry.summary}" for name, entry in COMMANDS.items()]
        more = "`recjax COMMAND --help` lists a command's flags."
        return "\n".join(["Usage: recjax COMMAND [flags]", "", *lines, "", more])
    summary, required, optional = COMMANDS[command]
    values = _define()
    needed = "".join(f" --{name}=FILE" for name in required)
    lines = [f"Usage: recjax {command}{needed} [flags]", "", summary, ""]
    for name in required + optional:
        flag = values[name]
        default = "" if flag.default in (None, []) else f" Default: {str(flag.default).lower()}."
        description = (flag.help or "").partition(";\n")[0]  # absl appends to a repeatable flag's
        line = f"  --{name:<17}{description}{default}"
        lines.append(textwrap.fill(line, 100, subsequent_indent=" " * 21))
    return "\n".join(lines)
