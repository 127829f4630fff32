import threading

import pytest

from edge.console.command_queue import MAX_PENDING_COMMANDS, CommandQueue, CommandRequest
from edge.console.commands import Command, CommandName


class FakeRuntime:
    """Records the order of execution, and the replies."""

    def __init__(self):
        self.executed_names, self.replies, self.commands = [], [], CommandQueue()
        self.commands.open_interlock = lambda _: self.execute_command(Command(CommandName.DISARM))[1]

    def submit_commands(self, *names):
        self.commands.submit_requests(
            CommandRequest(Command(CommandName(name)), lambda ok, _, name=name: self.replies.append((name, ok)))
            for name in names
        )

    def execute_command(self, command):
        self.executed_names.append(command.name)
        return True, ""


@pytest.fixture
def runtime():
    return FakeRuntime()


def test_disarm_cancels_only_earlier_arms(runtime):
    runtime.submit_commands("arm", "mark", "arm", "disarm", "arm")
    assert runtime.replies == [("arm", False), ("arm", False), ("disarm", True)]
    runtime.commands.execute_pending(runtime.execute_command)
    assert runtime.executed_names == ["disarm", "mark", "arm"]


def test_dequeued_arm_never_executes_after_disarm(runtime):
    receiver_thread = threading.Thread(target=runtime.submit_commands, args=("disarm",))

    def execute_while_disarm_arrives(command):
        receiver_thread.start()
        receiver_thread.join(0.1)
        return runtime.execute_command(command)

    runtime.submit_commands("arm")
    runtime.commands.execute_pending(execute_while_disarm_arrives)
    receiver_thread.join()
    assert runtime.executed_names == ["arm", "disarm"]


def test_full_queue_refuses_every_command_but_disarm(runtime):
    runtime.submit_commands(*["mark"] * (MAX_PENDING_COMMANDS + 1), "disarm")
    assert runtime.replies == [("mark", False), ("disarm", True)]


def test_closed_queue_refuses_queued_and_later_commands(runtime):
    runtime.submit_commands("mark")
    runtime.commands.close()
    runtime.submit_commands("arm", "disarm")
    assert runtime.replies == [("mark", False), ("arm", False), ("disarm", True)]
