-- A search walks this index alone, which is several times quicker than visiting each row. PostgreSQL cannot index a text so long.
DROP INDEX activities_by_audience;
CREATE INDEX activities_by_audience ON activities (audience, at, search);
