"""Prints each command of the installed Shunter, with every spelling of its flags."""

import json

from typer.main import get_command

from shunter.cli.main import app


def describe(command):
    parameters, position = {}, 0
    for one in command.params:
        names = [*one.opts, *one.secondary_opts]
        if one.param_type_name == "argument":
            names, position = [f"argument {position}"], position + 1
        for name in names:
            parameters[name] = {
                "required": one.required,
                "default": str(one.default),
                "takesValue": not getattr(one, "is_flag", False),
            }
            parameters[name] |= {"variable": one.envvar} if one.envvar else {}
            parameters[name] |= {"repeats": True} if one.multiple or one.nargs == -1 else {}
    return {
        "parameters": parameters,
        "needs": sorted(name for name, one in parameters.items() if one["required"]),
        "commands": {name: describe(one) for name, one in getattr(command, "commands", {}).items()},
    }


print(json.dumps(describe(get_command(app))))
