import weakref

from shunter.runtime.memory import Allowance, MemoryBudget


class Payload:
    pass


def test_a_refused_payload_is_freed_with_its_allowance_though_the_error_is_kept():
    allowance, seen = Allowance(MemoryBudget(1, lambda even_alone: MemoryError())), []

    def read():
        payload = Payload()
        seen.append(weakref.ref(payload))
        allowance.charge(1 << 30)

    try:
        read()
    except MemoryError as error:
        seen.append(error)
    assert seen[0]() is not None
    allowance.release()
    assert seen[0]() is None
