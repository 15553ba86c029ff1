"""Prints the public Python names of the installed Shunter, and how each is called."""

import importlib
import inspect
import json

PROTOCOLS = {"__init__", "__enter__", "__exit__", "__aenter__", "__aexit__"}


def signature(function):
    parameters = {}
    for at, one in enumerate(inspect.signature(function).parameters.values()):
        by_position = one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)
        parameters[one.name] = {"position": at} if by_position else {}
        if one.default is not one.empty:
            parameters[one.name]["default"] = repr(one.default)
        elif one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            parameters[one.name]["needed"] = True
    needs = sorted(name for name, one in parameters.items() if one.get("needed"))
    return {"parameters": parameters, "needs": needs, "async": inspect.iscoroutinefunction(function)}


def describe(thing):
    if inspect.isfunction(thing):
        return signature(thing)
    if inspect.isclass(thing):
        members = inspect.getmembers(thing)
        return {name: describe(one) for name, one in members if name in PROTOCOLS or name[0] != "_"}
    return {}


modules = map(importlib.import_module, ("shunter", "shunter.client", "shunter.langgraph"))
print(json.dumps({m.__name__: {name: describe(getattr(m, name)) for name in m.__all__} for m in modules}))
