-- Every second: the rooms that averaged over 30 degrees in the last three minutes.
INSERT INTO "alerts/{room}"
SELECT level(2) AS room, avg(temp) AS mean, count(*) AS n, window_end
FROM "sensors/+/temp"
WHERE temp IS NOT NULL
GROUP BY room, HOP(ts, INTERVAL '1' SECOND, INTERVAL '3' MINUTE)
HAVING avg(temp) > 30
