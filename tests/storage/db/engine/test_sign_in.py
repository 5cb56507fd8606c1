import pytest

from storage.db.engine.sign_in import current_sign_in

CONFIG = """
[profile research]
role_arn = arn:aws:iam::111111111111:role/reader
[profile "with sso"]
sso_account_id = 222222222222
"""


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws-config"))
    (tmp_path / "aws-config").write_text(CONFIG)
    return tmp_path / "aws-config"


@pytest.mark.parametrize(("profile", "account"), [("research", "111111111111"), ("with sso", "222222222222")])
def test_it_follows_the_profiles_account_and_nothing_else(profile, account, config, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", profile)
    before = current_sign_in()

    config.write_text(f"{CONFIG}region = eu-west-1\n[profile new]\naws_access_key_id = other\n")
    monkeypatch.setattr("socket.gethostname", lambda: "elsewhere")
    assert current_sign_in() == before

    config.write_text(CONFIG.replace(account, "333333333333"))
    assert current_sign_in() != before


def test_profiles_differ_even_where_only_a_program_knows_their_keys(config, monkeypatch):
    config.write_text("".join(f"[profile {name}]\ncredential_process = get-keys\n" for name in "ab"))
    monkeypatch.setenv("AWS_PROFILE", "a")
    of_a = current_sign_in()
    monkeypatch.setenv("AWS_PROFILE", "b")

    assert current_sign_in() != of_a


def test_a_machines_own_role_is_not_another_machines(monkeypatch):
    here = current_sign_in()
    monkeypatch.setattr("socket.gethostname", lambda: "elsewhere")

    assert current_sign_in() != here


@pytest.mark.parametrize("content", [b"no section", b"\xff\xfe[\x00"])
def test_a_broken_file_is_left_for_the_collection_to_explain(content, config):
    without_profile = current_sign_in()
    config.write_bytes(content)

    assert current_sign_in() == without_profile
