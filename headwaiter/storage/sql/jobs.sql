-- name: insert_job
INSERT INTO jobs (run_id, fingerprint, budget_usd, settings, lessons)
VALUES (:run_id, :fingerprint, :budget_usd, :settings, :lessons)

-- name: job
SELECT budget_usd, settings, facts IS NOT NULL AS finished,
       (SELECT COUNT(*) FROM job_rows WHERE run_id = :run_id AND needs_review = 1) AS needs_review
FROM jobs WHERE run_id = :run_id

-- name: job_lessons
SELECT lessons FROM jobs WHERE run_id = :run_id

-- name: job_summary
SELECT facts, summary, revision FROM jobs WHERE run_id = :run_id

-- name: same_job
SELECT runs.id, runs.status FROM jobs JOIN runs ON runs.id = jobs.run_id
WHERE fingerprint = :fingerprint AND status NOT IN ('failed', 'cancelled')
  AND (status <> 'done' OR facts IS NOT NULL)
ORDER BY jobs.run_id DESC LIMIT 1

-- name: finished_jobs
SELECT runs.id FROM jobs JOIN runs ON runs.id = jobs.run_id
WHERE tenant = :tenant AND facts IS NOT NULL
ORDER BY jobs.run_id DESC LIMIT :limit

-- name: set_job_budget
UPDATE jobs SET budget_usd = :budget_usd WHERE run_id = :run_id

-- name: set_job_lessons
UPDATE jobs SET lessons = :lessons WHERE run_id = :run_id

-- name: finish_job
UPDATE jobs SET facts = :facts
    , fingerprint = '' -- if unsound
WHERE run_id = :run_id

-- name: set_job_summary
UPDATE jobs SET summary = :summary WHERE run_id = :run_id AND revision = :revision

-- name: revise_job
UPDATE jobs SET summary = NULL, revision = revision + 1 WHERE run_id = :run_id

-- name: insert_job_parts
INSERT INTO job_parts (run_id, number, body) VALUES (:run_id, :number, :body)

-- name: job_part
SELECT body FROM job_parts WHERE run_id = :run_id AND number = :number

-- name: insert_job_note
INSERT INTO job_notes (run_id, number, body) VALUES (:run_id, :number, :body) ON CONFLICT DO NOTHING

-- name: job_notes
SELECT body FROM job_notes WHERE run_id = :run_id AND number >= :start ORDER BY number LIMIT :limit

-- name: drop_job_notes
DELETE FROM job_notes WHERE run_id = :run_id

-- name: insert_job_rows
INSERT INTO job_rows (run_id, number, text_key, label_key, first_label_key, needs_review, verdict, cells)
VALUES (:run_id, :number, :text_key, :label_key, :first_label_key, :needs_review, :verdict, :cells)
ON CONFLICT (run_id, number) DO UPDATE
SET label_key = excluded.label_key, first_label_key = excluded.first_label_key,
    needs_review = excluded.needs_review, verdict = excluded.verdict

-- name: job_rows
SELECT number, text_key, first_label_key, verdict
    , cells -- if cells
FROM job_rows
WHERE run_id = :run_id AND number > :after
  AND needs_review = 1 -- if doubtful
  AND needs_review = 0 -- if accepted
  AND label_key = :label_key -- if label_key
ORDER BY number LIMIT :limit

-- name: job_first_label
SELECT first_label_key FROM job_rows WHERE run_id = :run_id AND text_key = :text_key LIMIT 1

-- name: correct_job_rows
UPDATE job_rows SET label_key = :label_key, needs_review = 0, verdict = :verdict
WHERE run_id = :run_id AND text_key = :text_key

-- name: keep_corrections
INSERT INTO corrections (tenant, scheme, text_key, id, body) VALUES (:tenant, :scheme, :text_key, :id, :body)
ON CONFLICT (tenant, scheme, text_key) DO UPDATE SET id = excluded.id, body = excluded.body
WHERE corrections.body <> excluded.body

-- name: corrections
SELECT scheme, id, body FROM corrections WHERE tenant = :tenant ORDER BY id
