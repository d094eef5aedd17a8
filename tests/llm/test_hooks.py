import weakref

import pytest

from topoviz.llm.hooks import register_hooks
from topoviz.llm.loading import pause_garbage_collection


def test_hooks_are_removed_after_exception(model):
    expected = [len(block._forward_hooks) for block in model.blocks]

    def raise_interrupt(_layer, _states):
        raise KeyboardInterrupt

    hooks = dict.fromkeys([1, 3], raise_interrupt)
    with pytest.raises(KeyboardInterrupt), register_hooks(model.blocks, hooks):
        next(model.extract_hidden_states([model.encode("Who?")]))
    assert [len(block._forward_hooks) for block in model.blocks] == expected


def test_hidden_states_are_freed_without_garbage_collection(llama, questions, generate_responses):
    storage_refs = []

    def track_storage(_layer, states):
        storage_refs.append(weakref.ref(states.untyped_storage()))
        return states

    with pause_garbage_collection(), register_hooks(llama.blocks, {1: track_storage}):
        list(llama.extract_hidden_states([llama.encode(question) for question in questions]))
        generate_responses(llama, [llama.encode("Why?")], [None])
        assert storage_refs
        assert all(storage_ref() is None for storage_ref in storage_refs)
