"""Runs a built-in adapter in this process, with settings written as in a catalog."""

import copy
import functools

import yaml

from droonga_py import DROP, Event
from droonga_py.builtin import PLUGINS
from droonga_py.catalog.checking import Checker
from droonga_py.catalog.schema import Dataset
from droonga_py.plugin.work import MARK, Adapter, Form

ARRIVAL = 7
ADAPTERS = {
    work.name: work
    for module in PLUGINS
    for value in vars(module).values()
    for work in getattr(value, MARK, ())
    if isinstance(work, Adapter)
}


def configured(name, settings="{}"):
    work = ADAPTERS[name]
    as_text = yaml.load(settings, yaml.BaseLoader)
    checked = Checker("catalog.yaml").convert(as_text, work.settings_type, (name,))
    extra = {"dataset": Dataset()} if "dataset" in work.parameters else {}
    return functools.partial(work.run, settings=checked, **extra)


def adapt(name, settings, *records):
    call = configured(name, settings)
    events = [Event(ARRIVAL, "app", copy.deepcopy(record)) for record in records]
    if ADAPTERS[name].form is Form.EVENTS:
        return call(events)
    return [event for event in events if call(event) is not DROP]


def adapted(name, settings, record):
    (event,) = adapt(name, settings, record)
    return event.record
