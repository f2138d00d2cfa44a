from typing import Generic

from langgraph import typing as theirs

from lgkit import typing as ours


def test_each_type_variable_of_langgraph_has_its_counterpart():
    def shape(variable):
        return variable.__covariant__, variable.__contravariant__, repr(variable.__default__)

    names = [name for name, value in vars(theirs).items() if hasattr(value, "__covariant__")]
    assert set(ours.__all__) == set(theirs.__all__) < set(names)
    for name in names:
        assert shape(getattr(ours, name)) == shape(getattr(theirs, name)), name


def test_parameters_with_a_default_may_be_left_out():
    class Flow(Generic[ours.StateT, ours.ContextT, ours.InputT]): ...

    assert Flow[dict].__args__[0] is dict
