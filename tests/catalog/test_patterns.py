"""Tag patterns behave as those of Fluentd's <match> do."""

import pytest

from droonga_py.catalog.routes import compile_pattern

# A pattern, tags that it matches, and tags that it does not.
CASES = [
    ("app.web", "app.web", "app appxweb app.web.1 App.web my.app.web"),
    ("*", "app", "app.web"),
    ("**", "app app.web app.web.1 app..web", ""),
    ("app.*", "app.web", "app app.web.1 appweb"),
    ("app.**", "app app.web app.web.1", "apple apple.web my.app"),
    ("**.error", "error app.error app.web.error", "terror app.terror error.app"),
    ("app.*.error", "app.web.error", "app.error app.web.1.error"),
    ("app.**.error", "app.error app.web.error app.web.1.error", "app.terror app.web"),
    ("app*", "app apple", "app.web myapp"),
    ("*log*", "log syslog logger", "sys.log"),
    ("app**", "app apple app.web apple.web.1", "myapp"),
    ("**log", "log syslog sys.log a.b.syslog", "log.app"),
    ("app**log", "applog app-syslog app.log apple.web.syslog", "app.logs"),
    ("kube.**nginx**", "kube.nginx kube.var.my-nginx-1.log", "kube.var.log nginx"),
    ("{app,db}", "app db", "web app.db"),
    ("app.{web,db}.**", "app.web app.db.slow", "app.webs app.cache"),
    ("app.{web,db.**}", "app.web app.db app.db.slow", "app.web.1"),
    ("{app.{a,b},db}", "app.a app.b db", "app app.db"),
    ("{app, db}.*", "app.1 db.1", "db"),
    ("app db.*", "app db.slow", "db app.web"),
    ("app.** db.*", "app app.web.1 db.slow", "db db.slow.1"),
    ("a?[bc]+", "a?[bc]+", "axb a?b+"),
    (r"/(?!app\.).*/", "app db.slow", "app.web"),
    (r"/web\d{1,2}/", "web1 web12", "web123 myweb1"),
    (r"/web\d/ db.* /cache\d/", "web1 db.slow cache2", "web db"),
]


@pytest.mark.parametrize(("pattern", "matched", "others"), CASES, ids=[case[0] for case in CASES])
def test_pattern(pattern, matched, others):
    tags = [*matched.split(), *others.split()]
    assert list(filter(compile_pattern(pattern), tags)) == matched.split()


def test_no_tag_makes_a_pattern_backtrack():
    assert not compile_pattern("**.a." * 12 + "b")("a." * 500 + "c")
    assert not compile_pattern("*a" * 12 + "*b")("a" * 1000)
