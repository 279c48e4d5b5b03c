-- name: tally_runs
SELECT team, version, CAST(round(started_at - 0.5) AS BIGINT) / :step AS slot,
       min(started_at) AS first_at, max(started_at) AS last_at, count(*) AS runs,
       sum(CASE WHEN status = 'done' THEN 1 ELSE 0 END) AS done,
       sum(CASE WHEN escalations > 0 THEN 1 ELSE 0 END) AS escalated,
       sum(loops) AS looped, sum(tasks) AS tasks,
       sum(CASE WHEN tasks > 0 THEN model_calls ELSE 0 END) AS model_calls,
       count(cost_usd) AS priced, coalesce(sum(cost_usd), 0) AS cost_usd,
       sum(tool_calls) AS tool_calls, sum(tool_failures) AS tool_failures
FROM runs
WHERE id >= :first_id AND kind = 'goal' AND status NOT IN ('queued', 'running')
  AND NOT EXISTS (SELECT 1 FROM forks WHERE run_id = runs.id)
  AND team = :team -- if team
  AND tenant = :tenant -- if tenant
  AND user_id = :user -- if user
GROUP BY 1, 2, 3 ORDER BY 3

-- name: inbox_backlog
SELECT kind, count(*) AS depth, min(opened_at) AS oldest FROM inbox
WHERE is_open = 1 AND approver = 'reviewer' AND team = :team
  AND tenant = :tenant -- if tenant
GROUP BY kind

-- name: queue_backlog
SELECT count(*) AS depth FROM runs WHERE team = :team AND runnable = 1 AND holder IS NULL
  AND tenant = :tenant -- if tenant

-- name: audited_runs
-- A write that failed leaves no row in `writes`, and a run that is not done may not have counted it yet.
SELECT id, tenant, user_id FROM runs
WHERE id < :before
  AND team = :team -- if team
  AND tenant = :tenant -- if tenant
  AND user_id = :user -- if user
  AND (EXISTS (SELECT 1 FROM inbox WHERE run_id = runs.id)
       OR (coalesce(finished_at, :since) >= :since
           AND (status <> 'done' OR tool_failures > 0
                OR EXISTS (SELECT 1 FROM writes WHERE run_id = runs.id))))
ORDER BY id DESC LIMIT :limit

-- name: raise_alarm
INSERT INTO alarms (team, version, figure, raised_at) VALUES (:team, :version, :figure, :now)
ON CONFLICT (team, version, figure) DO UPDATE SET raised_at = excluded.raised_at
WHERE alarms.raised_at <= :quiet_since
RETURNING figure

-- name: traced
SELECT seq FROM traced WHERE run_id = :run_id

-- name: mark_traced
INSERT INTO traced (run_id, seq) SELECT id, :seq FROM runs WHERE id = :run_id
ON CONFLICT (run_id) DO UPDATE SET seq = excluded.seq WHERE traced.seq < excluded.seq
