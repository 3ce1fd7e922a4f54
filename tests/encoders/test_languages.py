import pytest

import llm4gcl_core as gcl
from llm4gcl_core.encoders.languages import MULTILINGUAL_MODEL, choose_model
from llm4gcl_core.encoders.transformer import DEFAULT_MODEL

OTHER_SCRIPTS = {
    "Chinese": "打印机连接不上网络，重启以后还是没有反应",
    "Japanese": "印刷機が会社のネットワークに接続できません",
    "Korean": "프린터가 네트워크에 연결되지 않습니다",
    "Russian": "Принтер не подключается к сети после обновления",
    "Thai": "เครื่องพิมพ์เชื่อมต่อเครือข่ายไม่ได้หลังจากอัปเดต",
    "Hindi": "अपडेट के बाद प्रिंटर नेटवर्क से नहीं जुड़ रहा है",
    "Arabic": "الطابعة لا تتصل بالشبكة بعد التحديث",
}
GERMAN = "Der Drucker verbindet sich seit gestern nicht mehr mit dem Netzwerk"
ENGLISH = [f"The printer in room {room} has not been on the network today" for room in range(40)]


@pytest.mark.parametrize("text", OTHER_SCRIPTS.values(), ids=OTHER_SCRIPTS)
def test_a_named_model_that_cannot_read_the_texts_is_an_error(hub, text):
    with pytest.raises(gcl.InputError, match="cannot read about 100% of the texts"):
        choose_model([text], hub(DEFAULT_MODEL))


def test_a_model_that_can_is_chosen_and_announced(hub, capsys):
    for texts in ([GERMAN], list(OTHER_SCRIPTS.values())):
        assert choose_model(texts) == hub(MULTILINGUAL_MODEL)
        assert MULTILINGUAL_MODEL in capsys.readouterr().err


def test_a_few_foreign_texts_change_nothing(capsys):
    assert choose_model([*ENGLISH, GERMAN, OTHER_SCRIPTS["Thai"], "", "α-helix"]) == DEFAULT_MODEL
    assert not capsys.readouterr().err


def test_a_named_model_that_misses_some_texts_warns(tiny_bert):
    with pytest.warns(UserWarning, match="cannot read about 15%"):
        assert choose_model([*ENGLISH, *OTHER_SCRIPTS.values()], tiny_bert) == tiny_bert
