-- Every second: the flows of the last three minutes, by the country that they came from.
INSERT INTO "traffic/{country}"
SELECT coalesce(lookup_ip('countries', src, 'country'), 'unknown') AS country,
       count(*) AS flows, sum(bytes) AS total_bytes, window_end
FROM "flows/+"
GROUP BY country, HOP(ts, INTERVAL '1' SECOND, INTERVAL '3' MINUTE)
WITH (watermark = INTERVAL '1' SECOND)
