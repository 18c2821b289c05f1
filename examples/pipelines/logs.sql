-- Log lines that match one of three regular expressions, each with the name of its rule.
INSERT INTO queue."suspicious"
SELECT CASE
         WHEN regexp_like(payload, '(?i)failed password for (root|admin)') THEN 'login'
         WHEN regexp_like(payload, '(\.\./){2,}') THEN 'traversal'
         WHEN regexp_like(payload, '" 5\d\d ') THEN 'server error'
       END AS rule,
       regexp_extract(payload, '\d+(\.\d+){3}', 0) AS address,
       payload AS line
FROM queue."logs"
WHERE rule IS NOT NULL
