from datafactory.engine.functions import UserFunction


def test_a_function_gets_the_modules_beside_it_as_they_are_now(tmp_path):
    def answer(project, limit):
        base = tmp_path / project
        base.mkdir(exist_ok=True)
        (base / "mine.py").write_text("from middle import LIMIT\ndef limit(): return LIMIT")
        (base / "middle.py").write_text("from my_limits import LIMIT")
        (base / "my_limits.py").write_text(f"LIMIT = {limit}")
        return UserFunction.find("mine:limit", base, "checks")()

    assert [answer("a", 1), answer("a", 20), answer("b", 3), answer("a", 400)] == [1, 20, 3, 400]
