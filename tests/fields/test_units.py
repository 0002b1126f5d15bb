import pytest

from spatialpca.fields.units import plain_units

ALIKE = [
    ["mm/day", "mm day-1", "mm d^-1", "mm.day**-1", "millimeters per day", "mm / day"],
    ["kg m-2 s-1", "kg/m2/s", "kg/m^2/s", "kg m**-2 s**-1"],
    ["K", "degK", "Kelvin"],
    ["degC", "degrees C", "degree_Celsius", "\N{DEGREE SIGN}C"],
    ["mm"],
    ["0.1 mm"],
    ["m"],
    ["%"],
    ["", None],
]


@pytest.mark.parametrize("spellings", ALIKE)
def test_spellings_of_one_unit(spellings):
    assert len(set(map(plain_units, spellings))) == 1


def test_other_units_differ():
    assert len({plain_units(spellings[0]) for spellings in ALIKE}) == len(ALIKE)
