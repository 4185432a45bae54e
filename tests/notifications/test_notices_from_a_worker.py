from datetime import timedelta

from notifications.models import Notice
from tests.support.live import kill_tree
from tests.support.waiting import until


def test_a_real_worker_sends_each_notice_once_across_a_crash(shop, smtp, service, attached_gate, settings):
    def headings():
        subjects = (message["Subject"] for message in smtp.messages if message.recipients == ["meera@example.com"])
        return [subject.strip().removeprefix("[Secondkey] ").partition(":")[0] for subject in subjects]

    shop.declare(service.channel)
    attached_gate.env["EMAIL_URL"] = settings.EMAIL_URL
    worker = attached_gate.spawn("worker")
    attached_gate.spawn("scheduler")
    service.answering.clear()
    shop.refund()
    until(lambda: Notice.objects.filter(channel="Email", due_at=None).count() == 2)

    kill_tree(worker.pid)  # while the webhook is in flight
    service.answering.set()
    shop.clock.advance(timedelta(minutes=11))
    attached_gate.spawn("worker")
    until(lambda: len(headings()) == 2)
    shop.clock.advance(timedelta(minutes=20))
    until(lambda: len(headings()) == 3 and any(event["type"] == "request.expired" for event in service.accepted))
    assert headings() == ["Approval needed", "Still waiting for approval", "Expired, and not done"]
    assert len({call.headers["webhook-id"] for call in service.calls}) == 2
