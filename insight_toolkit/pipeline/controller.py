"""Exports the policy of a run from state as a controller: a Python module without dependencies."""

import numpy as np

from insight_toolkit.agent import Agent
from insight_toolkit.api.spaces import StateEntry
from insight_toolkit.envs.actions import ActionCodec
from insight_toolkit.policy.export import to_python

_FUNCTION = '''

def select_action(observation):
    """Return the argument of `env.step` for the environment's own `observation`, as a number or a list."""
    output = act(
{arguments}
    )
    return {result}
'''


def export_controller(agent: Agent) -> str:
    """Return the module of `to_python`, with `select_action` added. `agent` must read a state."""
    space, policy = agent.env_info.action_space, agent.policy
    assert space
    if policy.bounds:
        items = np.array([f"output[{index}]" for index in range(len(space.low))]).reshape(space.shape)
        result = "output" if len(space.shape) == 1 else str(items.tolist()).replace("'", "")
    else:
        env_actions = np.asarray(ActionCodec(space).decode(np.arange(len(agent.actions)))).tolist()
        result = f"{dict(zip(policy.actions, env_actions, strict=True))!r}[output]"
    arguments = [
        f"        {entry.name}=float({_format_entry(entry)}),"
        for entry in agent.env_info.state
        if entry.name in policy.inputs
    ]
    return to_python(policy) + _FUNCTION.format(arguments="\n".join(arguments), result=result)


def _format_entry(entry: StateEntry) -> str:
    value = "observation" + "".join(f"[{key!r}]" for key in entry.path)
    return value if entry.category is None else f"{value} == {entry.category}"
