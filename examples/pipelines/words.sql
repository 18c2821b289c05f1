-- Each word of each sentence, with how often it has been seen.
INSERT INTO "words/counts"
SELECT word, count(*) AS n
FROM "words/sentences", UNNEST(words(lower(payload))) AS word
GROUP BY word
