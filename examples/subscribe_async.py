"""Print each state, under asyncio."""

import asyncio

from eccrine.stream import AsyncSubscriber


async def print_states(endpoint):
    async with AsyncSubscriber(endpoint, kinds=["state"]) as states:
        async for state in states:
            print(state.wearer, state.probabilities or state.reason)


if __name__ == "__main__":
    # pyzmq needs a selector event loop, which is not the default on Windows.
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        runner.run(print_states("tcp://127.0.0.1:5556"))
