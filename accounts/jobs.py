from accounts.agents import forget_ended_sessions
from common.jobs import Job

JOBS = [Job(forget_ended_sessions, every_seconds=3600)]
