"""Tells the policies that a run learned from an edited policy.txt, and replaces that file without loss."""

import re
from itertools import count, filterfalse

from insight_toolkit.common.files import FileStore
from insight_toolkit.runs import artifacts


def strip_formatting(policy_text: str) -> str:
    """Return `policy_text` without comments and whitespace, for comparing policies without parsing them."""
    return re.sub(r"#.*|\s", "", policy_text)


def read_current_policy(files: FileStore) -> str:
    """Return the text of policy.txt, which may be invalid, or "" if it is missing."""
    content = files.read_bytes(artifacts.POLICY) if files.has_file(artifacts.POLICY) else b""
    return content.decode("utf-8-sig", errors="replace")


def find_learned_size(files: FileStore, policy_text: str) -> int | None:
    """Return the size under which the run stores `policy_text`, or None if it did not learn that policy."""
    index = artifacts.PolicyIndex.read(files)
    for size in (index.chosen, *(entry.size for entry in index.rungs)):
        name = artifacts.get_policy_name(size)
        if files.has_file(name) and strip_formatting(files.read_text(name)) == strip_formatting(policy_text):
            return size
    return None


def replace_policy(files: FileStore, policy_text: str) -> str | None:
    """Write `policy_text` to policy.txt. Return the name of a file with its previous content, if any."""
    backup = None
    if files.has_file(artifacts.POLICY):
        content = files.read_bytes(artifacts.POLICY)
        stored_names = files.list_files(artifacts.POLICIES)
        backup = next((name for name in stored_names if files.read_bytes(name) == content), None)
        if not backup:
            names = (f"{artifacts.POLICIES}/edited-{number}.txt" for number in count(1))
            backup = next(filterfalse(files.has_file, names))
            files.write_bytes(backup, content)
    files.write_text(artifacts.POLICY, policy_text)
    return backup
