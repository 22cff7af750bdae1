# frozen_string_literal: true

# Defines the summary and its fresh view.
class DefineRegionTotals < ActiveRecord::Migration[6.1]
  def up
    execute <<~SQL
      SELECT summaryctl.define('region_totals',
        $$SELECT region, sum(amount) AS total FROM sales GROUP BY region$$, fresh_view => 'region_totals_now')
    SQL
    add_index :region_totals, :region, unique: true
  end

  def down
    execute "SELECT summaryctl.drop('region_totals')"
  end
end
