-- name: save_answer
INSERT INTO answers (id, run_id, series, owner, confidence, item_id)
VALUES (:id, :run_id, :series, :owner, :confidence, :item_id)

-- name: answers_by_verdict
SELECT latest.confidence, inbox.decision, count(*) AS times
FROM (SELECT confidence, item_id FROM answers
      WHERE series = :series AND owner = :owner ORDER BY id DESC LIMIT :limit) AS latest
LEFT JOIN inbox ON inbox.id = latest.item_id
GROUP BY latest.confidence, inbox.decision

-- name: save_lesson
INSERT INTO lessons (run_id, id, team, tenant, by_reviewer, body)
VALUES (:run_id, :id, :team, :tenant, :by_reviewer, :body)
ON CONFLICT DO NOTHING

-- name: lessons_of_user
SELECT lessons.id FROM runs JOIN lessons ON lessons.run_id = runs.id
WHERE runs.tenant = :tenant AND runs.user_id = :user AND runs.user_id <> ''
  AND runs.team = :team AND by_reviewer = 0

-- name: forget_lesson
DELETE FROM lessons WHERE run_id = :run_id

-- name: lessons
SELECT id, body FROM lessons WHERE team = :team AND tenant = :tenant ORDER BY id DESC LIMIT :limit

-- name: lessons_since
SELECT count(CASE WHEN id <= :last THEN 1 END) AS kept,
       count(CASE WHEN id > :last THEN 1 END) AS added,
       count(CASE WHEN id > :last AND by_reviewer = 1 THEN 1 END) AS corrections
FROM lessons WHERE team = :team AND tenant = :tenant AND id >= :first
