-- name: insert_job
INSERT INTO jobs (run_id, fingerprint, budget_usd, settings, lessons, heading)
VALUES (:run_id, :fingerprint, :budget_usd, :settings, :lessons, :heading)

-- name: job
SELECT budget_usd, settings, facts IS NOT NULL AS finished,
       (SELECT COUNT(*) FROM job_rows WHERE run_id = :run_id AND needs_review = 1) AS needs_review
FROM jobs WHERE run_id = :run_id

-- name: job_lessons
SELECT lessons FROM jobs WHERE run_id = :run_id

-- name: job_heading
SELECT heading FROM jobs WHERE run_id = :run_id

-- name: job_summary
SELECT facts, summary, revision FROM jobs WHERE run_id = :run_id

-- name: same_job
SELECT runs.id, runs.status FROM jobs JOIN runs ON runs.id = jobs.run_id
WHERE fingerprint = :fingerprint AND status NOT IN ('failed', 'cancelled')
  AND (status <> 'done' OR facts IS NOT NULL)
ORDER BY jobs.run_id DESC LIMIT 1

-- name: tenant_jobs
SELECT runs.id, facts IS NOT NULL AS finished FROM jobs JOIN runs ON runs.id = jobs.run_id
WHERE tenant = :tenant
  AND team = :team -- if team
  AND facts IS NOT NULL -- if finished
ORDER BY jobs.run_id DESC
LIMIT :limit -- if limit

-- name: delete_job
DELETE FROM runs WHERE id = :run_id

-- name: outdate_jobs
-- The same order must not be given these jobs' results again.
UPDATE jobs SET fingerprint = ''
WHERE facts IS NOT NULL AND fingerprint <> ''
  AND EXISTS (SELECT 1 FROM job_rows WHERE run_id = jobs.run_id AND text_key = :text_key)
  AND EXISTS (SELECT 1 FROM runs WHERE id = jobs.run_id AND tenant = :tenant)

-- name: set_job_budget
UPDATE jobs SET budget_usd = :budget_usd WHERE run_id = :run_id

-- name: set_job_lessons
UPDATE jobs SET lessons = :lessons WHERE run_id = :run_id

-- name: finish_job
UPDATE jobs SET facts = :facts
    , fingerprint = '' -- if afresh
WHERE run_id = :run_id

-- name: set_job_summary
UPDATE jobs SET summary = :summary WHERE run_id = :run_id AND revision = :revision

-- name: revise_job
-- It also locks the job, so it comes first in a change to its rows.
UPDATE jobs SET summary = NULL, revision = revision + 1 WHERE run_id = :run_id
RETURNING facts
    , lessons -- if lessons

-- name: insert_job_blocks
INSERT INTO job_blocks (run_id, number, body) VALUES (:run_id, :number, :body)

-- name: job_blocks
SELECT number, body FROM job_blocks WHERE run_id = :run_id AND number > :after ORDER BY number LIMIT :limit

-- name: set_job_block
UPDATE job_blocks SET body = :body WHERE run_id = :run_id AND number = :number

-- name: insert_job_note
INSERT INTO job_notes (run_id, number, body) VALUES (:run_id, :number, :body) ON CONFLICT DO NOTHING

-- name: job_notes
SELECT number, body FROM job_notes WHERE run_id = :run_id AND number > :after ORDER BY number LIMIT :limit

-- name: drop_job_notes
DELETE FROM job_notes WHERE run_id = :run_id

-- name: insert_job_rows
INSERT INTO job_rows (run_id, number, text_key, label_key, first_label_key, needs_review, verdict)
VALUES (:run_id, :number, :text_key, :label_key, :first_label_key, :needs_review, :verdict)
ON CONFLICT (run_id, number) DO UPDATE
SET label_key = excluded.label_key, first_label_key = excluded.first_label_key,
    needs_review = excluded.needs_review, verdict = excluded.verdict

-- name: job_rows
SELECT number, text_key, first_label_key, verdict FROM job_rows
WHERE run_id = :run_id AND number > :after
  AND needs_review = 1 -- if doubtful
  AND needs_review = 0 -- if accepted
  AND label_key = :label_key -- if label_key
ORDER BY number LIMIT :limit

-- name: job_first_label
SELECT first_label_key FROM job_rows WHERE run_id = :run_id AND text_key = :text_key LIMIT 1

-- name: correct_job_rows
-- Erased rows all have an empty key, though their texts differed.
UPDATE job_rows SET label_key = :label_key, needs_review = 0, verdict = :verdict
WHERE run_id = :run_id AND text_key = :text_key AND (text_key <> '' OR number = :number)

-- name: empty_job_row
UPDATE job_rows SET text_key = '', needs_review = 0, verdict = :verdict WHERE run_id = :run_id AND number = :number

-- name: keep_corrections
INSERT INTO corrections (tenant, scheme, text_key, id, body) VALUES (:tenant, :scheme, :text_key, :id, :body)
ON CONFLICT (tenant, text_key, scheme) DO UPDATE SET id = excluded.id, body = excluded.body
WHERE corrections.body <> excluded.body

-- name: keep_corrected_texts
INSERT INTO corrected_texts (tenant, text_key, run_id, body) VALUES (:tenant, :text_key, :run_id, :body)
ON CONFLICT (tenant, text_key) DO UPDATE SET run_id = excluded.run_id WHERE corrected_texts.run_id < excluded.run_id

-- name: corrections
SELECT scheme, text_key, corrections.body, corrected_texts.body AS text
FROM corrections LEFT JOIN corrected_texts USING (tenant, text_key)
WHERE tenant = :tenant AND id > :since ORDER BY id

-- name: delete_corrections
DELETE FROM corrections WHERE tenant = :tenant AND text_key = :text_key RETURNING id

-- name: delete_corrected_text
DELETE FROM corrected_texts WHERE tenant = :tenant AND text_key = :text_key
