{% macro literal(value) %}
  {{ return('NULL' if value is none else "E'" ~ (value | string).replace('\\', '\\\\').replace("'", "''") ~ "'") }}
{% endmacro %}


{# Returns a relation's name as summaryctl's functions take it. #}
{% macro name_of(relation) %}
  {{ return(summaryctl.literal(relation.include(database=false).render())) }}
{% endmacro %}


{# Runs SQL in a transaction of its own, whose locks would otherwise hold up summaryctl run, and returns its rows. #}
{% macro query(sql) %}
  {% call statement('summaryctl', fetch_result=true) %} {{ sql }} {% endcall %}
  {% do adapter.commit() %}
  {{ return(load_result('summaryctl').table.rows) }}
{% endmacro %}


{# dbt leaves BEGIN to its driver, which stops sending it once dbt has committed on the connection. #}
{% macro begin() %}
  {% call statement('begin') %} BEGIN {% endcall %}
{% endmacro %}


{% macro status_sql(relation) %}
  FROM summaryctl.status WHERE parse_ident(name) = parse_ident({{ summaryctl.name_of(relation) }})
{% endmacro %}


{% macro is_installed() %}
  {{ return(summaryctl.query("SELECT to_regclass('summaryctl.status') IS NOT NULL")[0][0]) }}
{% endmacro %}


{# Returns a relation's row of summaryctl.status, or none if it is not a summary. #}
{% macro status_of(relation) %}
  {% if not summaryctl.is_installed() %}
    {% do exceptions.raise_compiler_error('summaryctl is not installed in this database; run: summaryctl sql | psql --single-transaction') %}
  {% endif %}
  {% set rows = summaryctl.query('SELECT name, errors, error, frozen_column, frozen_before ' ~ summaryctl.status_sql(relation)) %}
  {{ return(rows[0].dict() if rows else none) }}
{% endmacro %}
